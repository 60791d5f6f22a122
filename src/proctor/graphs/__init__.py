"""Task graphs: the plan format, scheduling, and the executor."""
