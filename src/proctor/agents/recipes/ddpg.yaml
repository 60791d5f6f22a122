# Deep deterministic policy gradient, for continuous actions. Give it --env.
agent: ddpg
env: null  # a Gymnasium id, or module:factory
