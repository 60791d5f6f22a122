# Deep Q-learning, for a Discrete action. Give it --env.
agent: dqn
env: null  # a Gymnasium id, or module:factory
