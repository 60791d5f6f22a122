"""This package holds the built-in recipes for LP repair, as YAML files."""
