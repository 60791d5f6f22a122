"""Learning from step rewards, in any Gymnasium environment."""
