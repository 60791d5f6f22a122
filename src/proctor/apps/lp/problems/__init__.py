"""The problems package."""
