"""This package holds the repair environment, its state, and the verifier that scores an episode."""
