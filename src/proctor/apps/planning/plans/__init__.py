"""This package schedules, draws, compares, simulates and rewrites plans, and stores feedback on them."""
