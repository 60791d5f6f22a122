# GRPO alone, from random weights.
task: couriers:Couriers
grpo:
  steps: 150
  learning_rate: 0.003
  objective: {kl: 0}
exam:
