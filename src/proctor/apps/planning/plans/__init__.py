"""The plans package."""
