"""The planning recipes."""
