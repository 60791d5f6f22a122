"""Causal discovery estimates the probability of each edge, by a neural network or by MCMC."""
