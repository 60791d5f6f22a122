"""This package reads and writes users' text, YAML, JSON and tables."""
