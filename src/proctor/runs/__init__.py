"""Recipes, the run folder, checkpoints, metric logs and the terminal."""
