"""The learned policy is compared with these methods: PARENT_SCALE and plain Bayesian optimisation."""
