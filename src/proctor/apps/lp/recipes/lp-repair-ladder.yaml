# Compare GRPO with DAPO one change at a time under `proctor ablate`, on LP repair of right-hand sides.
task: {name: lp-repair, sudden_death: true}
levels: [D-medium]
batch: 6
rewards: {diagnosis: 2, likeness: 20}
demonstrations:
  problems: 200
  validation_problems: 40
cloning:
  epochs: 10
  batch_size: 32
  learning_rate: 0.003
  decay: 0.85
grpo:
  steps: 36
  groups: 12
  group_size: 16
  temperature: 3
  epochs: 4
  learning_rate: 0.003
  decay: 0.96
  objective: {entropy: 0.06, max_refills: 1}
  validation_problems: 120
  validate_every: 12
monitor: false
exam:
  episodes: 400
  seed: 1
  baselines: [heuristic]
