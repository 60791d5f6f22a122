"""Learning from a verifier: demonstrations, cloning and GRPO."""
