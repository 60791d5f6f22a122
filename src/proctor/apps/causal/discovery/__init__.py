"""The discovery package."""
