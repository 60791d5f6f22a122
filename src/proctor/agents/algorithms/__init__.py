"""One file for each algorithm, and what the on-policy and the off-policy ones share."""
