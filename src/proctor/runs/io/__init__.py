"""Reading and writing users' text, YAML, JSON and tables."""
