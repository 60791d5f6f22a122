"""This package makes the tools of MCP servers and HTTP APIs callable, so that plans can run on them."""
