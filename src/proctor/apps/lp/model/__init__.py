"""This package defines a linear model, edits to it, and the families that its names imply."""
