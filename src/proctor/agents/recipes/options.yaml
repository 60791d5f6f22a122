# A two-level agent that commits to options, for sparse rewards. Give it --env.
agent: options
env: null  # a Gymnasium id, or module:factory
