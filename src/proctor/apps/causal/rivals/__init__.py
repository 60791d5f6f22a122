"""Other ways to choose experiments: the expert, and the baselines of the exam."""
