# The same task by PPO. It is evaluated on the same problems as couriers.yaml.
task: couriers:Couriers
agent: ppo
steps: 100000
learning_rate: 0.003
n_epochs: 4
