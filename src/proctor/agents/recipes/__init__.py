"""The built-in recipes of the agents, and their tuned presets, as YAML files."""
