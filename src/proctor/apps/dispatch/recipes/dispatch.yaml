# Train the shipped policy that places jobs and pipelines on unequal nodes, by A3C, in a minute or two on one core.
agent: a3c
env: proctor.apps.dispatch.env:Cluster
env_kwargs:
  pipelines: 0.75
  marginal_cost: true
network: proctor.apps.dispatch.network:NodeScorer
steps: 150000
n_workers: 1
n_envs: 32
n_steps: 16
# The marginal cost already holds what a placement does to later jobs.
gamma: 0
ent_coef: 0.005
learning_rate: 0.01
schedule: linear
reward_scale: 300
net_arch: [32]
validate_every: 150000
validation_episodes: 20
exam:
  episodes: 20
