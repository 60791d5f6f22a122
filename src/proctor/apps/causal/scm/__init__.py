"""These structural causal models (SCMs) are the simulated ground truth for training and evaluation."""
