"""The acquisition package."""
