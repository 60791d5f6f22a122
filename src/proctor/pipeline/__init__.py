"""A whole run, from a recipe through its stages to the exam, for GRPO and for agents."""
