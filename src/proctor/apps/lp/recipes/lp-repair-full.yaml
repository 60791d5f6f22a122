# Train the weights that ship with `proctor lp repair`. It takes about an hour on one core.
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
grpo:
  steps: 150
  groups: 32
  group_size: 16
  # The cloned policy is nearly deterministic. A high temperature and an entropy bonus make it explore.
  temperature: 3
  epochs: 3
  minibatches: 4
  learning_rate: 0.003
  decay: 0.986
  # This is plain GRPO, which no variant in `lp-repair-ladder` beats.
  objective: {entropy: 0.08}
  validation_problems: 360
  validate_every: 10
curriculum:
  - levels: easy
    steps: 4
    epochs: 2
    goals: [{level: easy, at_least: 0.95}, {level: easy, metric: diagnosis_f1, at_least: 0.7}]
  - levels: [easy, medium]
    steps: 26
    epochs: 2
    goals: [{level: medium, at_least: 0.8}]
  - levels: [medium, hard]
    steps: 80
    epochs: 2
    goals: [{level: hard, at_least: 0.6}]
  - levels: [hard, expert]
    steps: 40
    epochs: 2
    goals: [{level: expert, at_least: 0.4}]
# With sudden_death a better policy takes more steps, so a rise in steps is no cause for an alert.
monitor: {ignore_metrics: [steps]}
exam:
  baselines: [heuristic]
