"""This package turns a user's table into a numeric dataset and a space of allowed interventions."""
