"""This package reads lists of tools, indexes them for search, and connects their outputs to their inputs."""
