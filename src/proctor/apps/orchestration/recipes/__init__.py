"""This package holds the built-in recipe for orchestration, as a YAML file."""
