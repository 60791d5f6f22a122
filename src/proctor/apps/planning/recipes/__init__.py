"""This package holds the built-in recipes for planning, as YAML files."""
