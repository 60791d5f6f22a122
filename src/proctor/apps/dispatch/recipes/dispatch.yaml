# Train the shipped policy that places jobs on unequal nodes, by A3C, in five minutes on one core.
agent: a3c
env: proctor.apps.dispatch.env:Cluster
network: proctor.apps.dispatch.network:NodeScorer
steps: 800000
n_workers: 2
n_envs: 16
n_steps: 32
gamma: 0.97
gae_lambda: 0.9
learning_rate: 0.005
schedule: linear
reward_scale: 60
net_arch: [32]
validate_every: 200000
validation_episodes: 60
exam:
  episodes: 100
