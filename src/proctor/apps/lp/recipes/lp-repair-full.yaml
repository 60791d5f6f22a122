# The recipe of the weights that ship with `proctor lp repair`. About half an hour on two cores.
task: {name: lp-repair, sudden_death: true}
levels: [familiar, unfamiliar, family, easy, medium, hard, expert]
batch: 6
rewards: {likeness: 20}
stages:
  suspects:
    problems: 14000
    validation_problems: 1000
    epochs: 14
    batch_size: 64
    learning_rate: 0.003
    decay: 0.8
    weight_decay: 0.1
    patience: 14
demonstrations:
  problems: 1200
  validation_problems: 150
cloning:
  epochs: 10
  batch_size: 32
  learning_rate: 0.003
  decay: 0.8
