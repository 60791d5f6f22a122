"""The backends package."""
