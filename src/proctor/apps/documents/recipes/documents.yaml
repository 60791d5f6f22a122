# Train a DQN that chooses how to read each page of a PDF.
agent: dqn
env: proctor.apps.documents.env:PageEnv
steps: 80000
gamma: 1.0
n_envs: 8
train_freq: 1
batch_size: 128
buffer_size: 80000
learning_starts: 2000
learning_rate: 0.001
schedule: cosine
net_arch: [64, 64]
target_update_interval: 1000
exploration_fraction: 0.4
exploration_final_eps: 0.15
validation_episodes: 400
exam: {episodes: 200}
