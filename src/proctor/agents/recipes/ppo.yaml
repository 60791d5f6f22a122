# Proximal policy optimisation, for any action space. Give it --env.
agent: ppo
env: null  # a Gymnasium id, or module:factory
