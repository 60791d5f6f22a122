"""Running episodes of a task, with guards around the task's own code."""
