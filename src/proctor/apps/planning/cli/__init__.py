"""This package defines the `proctor plan` commands."""
