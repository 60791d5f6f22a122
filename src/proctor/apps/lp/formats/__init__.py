"""This package reads LP and MPS files and in-memory models, and writes edits back into the original text."""
