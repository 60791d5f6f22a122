"""This package implements `explain` and `repair`, which work on a user's own model."""
