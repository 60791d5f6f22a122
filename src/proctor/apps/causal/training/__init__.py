"""This package holds the task, the environment and the data that train the two networks."""
