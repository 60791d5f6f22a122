"""Built-in recipes for language models."""
