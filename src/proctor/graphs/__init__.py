"""This package defines the plan format, checks plans, and runs them."""
