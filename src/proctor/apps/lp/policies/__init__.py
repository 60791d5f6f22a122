"""The policies package."""
