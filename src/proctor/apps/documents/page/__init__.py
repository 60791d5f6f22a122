"""A page is words with boxes, and ruling lines. This package groups them into lines, columns and text."""
