# The recipe of the weights that ship with `proctor lp repair`. About half an hour on two cores.
task:
  name: lp-repair
levels: [familiar, unfamiliar]
batch: 8
stages:
  suspects:
    problems: 20000
    validation_problems: 1500
    epochs: 20
    batch_size: 64
    learning_rate: 0.002
    decay: 0.85
    weight_decay: 0.1
    patience: 20
demonstrations:
  problems: 1500
  validation_problems: 200
cloning:
  epochs: 10
  batch_size: 32
  learning_rate: 0.003
  decay: 0.85
grpo:
  steps: 300
  groups: 64
  group_size: 12
  temperature: 4
  epochs: 2
  learning_rate: 0.003
  decay: 0.991
  objective: {scale_advantages: false, kl: 0, entropy: 0.04}
  validation_problems: 1000
  validate_every: 50
exam:
  episodes: 2000
