# Soft actor-critic, for continuous actions. Give it --env.
agent: sac
env: null  # a Gymnasium id, or module:factory
