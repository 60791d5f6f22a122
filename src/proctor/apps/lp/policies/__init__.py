"""This package holds the networks and the scripted policies that rank suspects and choose edits."""
