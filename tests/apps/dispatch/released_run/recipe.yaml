version: 1
agent: a3c
env: proctor.apps.dispatch.env:Cluster
env_kwargs:
  jobs: 40
network: proctor.apps.dispatch.network:NodeScorer
seed: 0
steps: 1500
preset: false
validate_every: 1500
validation_episodes: 1
exam:
  episodes: 2
  seed: 0
  max_episode_steps: 10000
n_envs: 2
gamma: 0.97
learning_rate: 0.03
schedule: linear
schedule_steps: 1500
max_grad_norm: 0.5
net_arch:
- 4
activation: tanh
normalize_observations: false
threads: null
cuda_graphs: true
gae_lambda: 0.9
ent_coef: 0.0
vf_coef: 0.5
shared_trunk: false
n_workers: 1
n_steps: 32
reward_scale: 60.0
