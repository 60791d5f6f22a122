"""This package holds the recipe that trains the agent which chooses indexes."""
