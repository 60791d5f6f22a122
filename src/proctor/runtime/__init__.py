"""Building a task with its policy, in this process or in workers."""
