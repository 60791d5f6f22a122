"""The candidates package."""
