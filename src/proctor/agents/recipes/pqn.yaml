# Q-learning from many environments, with no replay buffer, for a Discrete action. Give it --env.
agent: pqn
env: null  # a Gymnasium id, or module:factory
