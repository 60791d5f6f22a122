"""This package presents an IIS and its repairs as text, JSON and HTML."""
