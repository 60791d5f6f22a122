"""The baselines package."""
