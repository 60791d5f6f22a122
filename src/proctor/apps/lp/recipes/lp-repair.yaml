# Learn to repair infeasible linear models, from scratch, in about two minutes on two cores.
task:
  name: lp-repair
  models: null  # a folder of your own feasible .lp and .mps files, in place of generated models
levels: [familiar, unfamiliar]
batch: 8
stages:
  suspects:
    problems: 600
    validation_problems: 100
    epochs: 15
    batch_size: 32
    learning_rate: 0.002
    decay: 0.9
demonstrations:
  problems: 400
  validation_problems: 80
cloning:
  epochs: 10
  batch_size: 32
  learning_rate: 0.003
  decay: 0.85
grpo:
  steps: 50
  groups: 32
  group_size: 12
  # The clone is as sure of itself as its expert. Heat and an entropy bonus make it try other suspects.
  temperature: 4
  epochs: 2
  learning_rate: 0.003
  decay: 0.98
  objective: {scale_advantages: false, kl: 0, entropy: 0.04}
  validation_problems: 160
  validate_every: 25
exam:
  episodes: 600
