"""Supervised learning: demonstrations, behaviour cloning and a task's own stages."""
