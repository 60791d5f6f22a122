# The recipe of the weights that ship with `proctor lp repair`. Under an hour on one core.
task: {name: lp-repair, sudden_death: true}
# Faults across a family are the commonest in practice, so that level comes twice.
levels: [familiar, unfamiliar, tangled, family, family, easy, medium, hard, expert]
batch: 6
rewards: {diagnosis: 2, likeness: 20}
stages:
  suspects:
    problems: 16000
    validation_problems: 1000
    epochs: 12
    batch_size: 64
    learning_rate: 0.003
    decay: 0.77
    weight_decay: 0.1
    patience: 12
demonstrations:
  problems: 1200
  validation_problems: 150
cloning:
  epochs: 10
  batch_size: 32
  learning_rate: 0.003
  decay: 0.8
