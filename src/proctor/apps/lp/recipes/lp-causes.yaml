# Learn to find the mistake in the program behind an infeasible model. Its first stage gives the shipped ranker.
task: lp-causes
# A level that is listed several times is drawn that much more often.
levels: [programs, programs, programs, programs, programs, programs, programs, programs, programs, programs, twice, lines]
batch: 4
stages:
  causes:
    problems: 3840
    validation_problems: 320
    epochs: 12
    batch_size: 32
    optimiser: muon
    learning_rate: 0.004
    anneal: 0.7
    weight_decay: 0.1
    patience: 12
demonstrations:
  problems: 192
  validation_problems: 24
  keep_failures: true
cloning:
  epochs: 10
  batch_size: 32
  learning_rate: 0.003
  decay: 0.85
grpo:
  steps: 16
  groups: 24
  group_size: 8
  temperature: 2
  epochs: 2
  learning_rate: 0.001
  objective: {preset: dr_grpo}
  validation_problems: 72
  validate_every: 16
monitor: {probe_problems: 12}
exam:
  episodes: 240
