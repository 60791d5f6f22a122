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
  steps: 60
  groups: 32
  group_size: 8
  learning_rate: 0.001
  validation_problems: 160
  validate_every: 20
exam:
  episodes: 600
