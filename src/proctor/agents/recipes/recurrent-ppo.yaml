# PPO with a memory, for partial observation. Give it --env.
agent: recurrent-ppo
env: null  # a Gymnasium id, or module:factory
