# Asynchronous advantage actor-critic, in worker processes. Give it --env.
agent: a3c
env: null  # a Gymnasium id, or module:factory
