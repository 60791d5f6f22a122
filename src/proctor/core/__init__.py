"""The types that everything else is written in: tasks, policies, episodes, spaces and networks."""
