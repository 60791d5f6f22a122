"""The `prompts` task: a data set of prompts, reward functions, and tools."""
