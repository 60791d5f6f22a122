# For `proctor ablate`: from GRPO to DAPO a switch at a time, on two or three wrong right-hand sides.
task: {name: lp-repair, sudden_death: true}
levels: [D-medium]
batch: 6
rewards: {likeness: 20}
demonstrations:
  problems: 200
  validation_problems: 40
cloning:
  epochs: 10
  batch_size: 32
  learning_rate: 0.003
  decay: 0.85
grpo:
  steps: 25
  groups: 12
  group_size: 12
  temperature: 3
  epochs: 2
  learning_rate: 0.002
  decay: 0.97
  objective: {entropy: 0.02, max_refills: 1}
  validation_problems: 120
  validate_every: 25
monitor: false
exam:
  episodes: 200
  seed: 1
  baselines: [heuristic]
