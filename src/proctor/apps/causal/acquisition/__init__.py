"""Acquisition fits a causal model to the data, proposes candidate experiments and scores them."""
