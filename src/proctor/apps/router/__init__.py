"""An OpenAI-compatible proxy that learns which provider should answer."""
