"""This package recovers the program that wrote a matrix: its index sets, its formulas' terms and its
tables."""
