"""The recipes of the causal application."""
