"""This package makes training problems, by generating feasible models and planting faults in them."""
