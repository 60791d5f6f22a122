"""The fitted model is a structural causal model whose mechanisms are Gaussian processes."""
