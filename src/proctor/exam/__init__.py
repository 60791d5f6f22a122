"""Evaluating policies on unseen problems, with confidence intervals, reports and comparisons of runs."""
