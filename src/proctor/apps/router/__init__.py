"""The router is an OpenAI-compatible proxy that learns which provider should answer."""
