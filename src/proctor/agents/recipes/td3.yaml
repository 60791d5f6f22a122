# DDPG with twin critics, a delayed actor and smoothed targets. Give it --env.
agent: td3
env: null  # a Gymnasium id, or module:factory
