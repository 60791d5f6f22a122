"""Scores with intervals, as a table, JSON and a report."""
