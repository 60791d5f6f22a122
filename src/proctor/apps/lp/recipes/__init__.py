"""The built-in recipes of this application, as YAML files."""
