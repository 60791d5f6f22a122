# Learn to repair infeasible linear models from scratch, in about two minutes on two cores.
task:
  name: lp-repair
  models: null  # a folder of your own feasible .lp and .mps files, in place of generated models
  sudden_death: true
levels: [unfamiliar, D-medium]
batch: 4
rewards: {diagnosis: 2, likeness: 20}
stages:
  suspects:
    problems: 300
    validation_problems: 60
    epochs: 10
    batch_size: 32
    learning_rate: 0.003
    decay: 0.85
demonstrations:
  problems: 240
  validation_problems: 40
cloning:
  epochs: 10
  batch_size: 32
  learning_rate: 0.003
  decay: 0.85
grpo:
  steps: 32
  groups: 24
  group_size: 16
  # The cloned policy is nearly deterministic. A high temperature and an entropy bonus make it explore.
  temperature: 3
  epochs: 4
  learning_rate: 0.003
  decay: 0.96
  objective: {entropy: 0.07}
  validation_problems: 120
  validate_every: 16
# With sudden_death a better policy takes more steps, so a rise in steps is no cause for an alert.
monitor: {ignore_metrics: [steps], probe_problems: 24}
exam:
  episodes: 500
  baselines: [supervised, heuristic, elastic, random]
