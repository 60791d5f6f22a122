# Settings by agent and environment. `schedule_steps` is also the command's number of steps.
ppo:
  CartPole:
    schedule_steps: 80000
    schedule: linear
    learning_rate: 0.002
    n_envs: 16
    rollout_size: 512
    batch_size: 256
    n_epochs: 4
    ent_coef: 0.01
  Acrobot:
    schedule_steps: 150000
    schedule: linear
    learning_rate: 0.002
    batch_size: 256
    n_epochs: 6
    gae_lambda: 0.9
  Pendulum:
    schedule_steps: 99200
    schedule: linear
    learning_rate: 0.004
    rollout_size: 1600
    batch_size: 200
    n_epochs: 8
    gamma: 0.95
    gae_lambda: 0.85
    ent_coef: 0.02
    activation: relu
  LunarLander:
    schedule_steps: 400000
    schedule: linear
    learning_rate: 0.003
    rollout_size: 4096
    batch_size: 512
    n_epochs: 8
    gamma: 0.997
    gae_lambda: 0.97
    ent_coef: 0.01
a3c:
  CartPole:
    schedule_steps: 480000
    schedule: linear
    learning_rate: 0.002
    n_envs: 16
    n_steps: 16
    reward_scale: 0.03
dqn:
  CartPole:
    schedule_steps: 48000
    schedule: linear
    learning_rate: 0.003
    batch_size: 128
    n_steps: 6
    train_freq: 32
    gradient_steps: 4
    learning_starts: 500
    target_update_interval: 96
    exploration_fraction: 0.06
    exploration_final_eps: 0.3
    dueling: true
    normalize_observations: true
    max_grad_norm: null
  Acrobot:
    schedule_steps: 100000
    schedule: linear
    learning_rate: 0.0015
    net_arch: [128, 128]
    batch_size: 96
    buffer_size: 30000
    n_steps: 4
    train_freq: 32
    gradient_steps: 8
    learning_starts: 1000
    target_update_interval: 400
    exploration_fraction: 0.08
    exploration_final_eps: 0.08
    double: false
    loss: huber
sac:
  Pendulum:
    schedule_steps: 10000
    schedule: linear
    learning_rate: 0.004
    net_arch: [64, 64]
    batch_size: 128
    gamma: 0.97
    tau: 0.03
    n_steps: 2
    train_freq: 4
    gradient_steps: 2
    learning_starts: 400
    initial_ent_coef: 0.2
  LunarLanderContinuous:
    schedule_steps: 160000
    schedule: linear
    learning_rate: 0.002
    net_arch: [64, 64]
    batch_size: 128
    gamma: 0.996
    tau: 0.03
    n_steps: 10
    train_freq: 32
    gradient_steps: 4
    learning_starts: 4000
    initial_ent_coef: 0.3
    normalize_observations: true
ddpg: &ddpg
  Pendulum:
    schedule_steps: 10000
    schedule: linear
    learning_rate: 0.003
    net_arch: [64, 64]
    batch_size: 128
    gamma: 0.97
    tau: 0.03
    n_steps: 2
    train_freq: 4
    gradient_steps: 2
    learning_starts: 1000
    action_noise: 0.2
td3: *ddpg
