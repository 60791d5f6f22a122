# Train the options agent to route requests among the sample modules. It takes about five minutes.
agent: options
env: proctor.apps.orchestration.env:rehearsal
env_kwargs:
  orchestrator: proctor.apps.orchestration.sample:orchestrator
  requests: proctor.apps.orchestration.sample:with_deadlines
steps: 200000
option_key: option
n_options: 5
option_steps: 64
diversity: 0.1
gamma: 1.0
n_envs: 64
batch_size: 256
n_steps: 32
schedule: linear
normalize_advantage: true
normalize_rewards: false
validation_episodes: 300
validate_every: 50000
