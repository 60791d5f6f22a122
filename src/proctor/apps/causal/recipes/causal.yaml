# Train the shipped surrogate of causal experiment design, and then a policy for random graphs.
task: causal
levels: [tiny, small, medium, large, huge]
batch: 8
stages:
  surrogate: &fitting
    problems: 2500
    validation_problems: 100
    epochs: 2
    batch_size: 2
    optimiser: muon
    learning_rate: 0.005
    anneal: 0.3
  # The message-passing layers are frozen, and the layers that read the statistics are fine-tuned.
  transfer_1: &transfer
    <<: *fitting
    problems: 1000
    epochs: 1
    learning_rate: 0.003
    freeze: ["opening.*", "*.send.*", "*.pool.*"]
  transfer_2: *transfer
  transfer_3: {<<: *transfer, problems: 8000, anneal: 0.8}
  # Three tables in ten come from laboratories: adaptive designs, interactions, no causes, confounders.
  transfer_4: {<<: *transfer, problems: 1000, learning_rate: 0.0005, anneal: 1.0}
demonstrations:
  problems: 30
  validation_problems: 5
  keep_failures: true
  min_metrics: {expert_passed: 1}
cloning:
  epochs: 30
  learning_rate: 0.003
  decay: 0.9
grpo:
  steps: 32
  groups: 16
  group_size: 64
  epochs: 2
  learning_rate: 0.003
  decay: 0.95
  objective: {entropy: 0.03}
  validation_problems: 20
  validation_levels: [tiny-choice, small-choice, medium-choice, large-choice, huge-choice]
  validate_every: 2
curriculum:
  - {levels: tiny-choice, steps: 4, until: {metric: parent_f1, at_least: 0.8, window: 1}}
  - {levels: small-choice, steps: 6, until: {metric: parent_f1, at_least: 0.7, window: 2}}
  - {levels: medium-choice, steps: 6, until: {metric: parent_f1, at_least: 0.6, window: 2}}
  - {levels: large-choice, steps: 8, until: {metric: parent_f1, at_least: 0.5, window: 3}}
  # The smaller graphs come back, so that they are not forgotten.
  - levels: {huge-choice: 2, large-choice: 1, medium-choice: 1, small-choice: 1, tiny-choice: 1}
    until: {metric: parent_f1, at_least: 0.4, window: 4}
monitor: {probe_problems: 10}
exam:
  episodes: 30
  baselines: [parent-scale, dag-greedy, random, improvement]
debug:
  task.experiments: 2
  task.observations: 30
  levels: [tiny]
  curriculum: [{levels: tiny-choice}]
  grpo.groups: 2
  grpo.validation_levels: [tiny-choice]
  monitor.probe_problems: 1
  exam.episodes: 2
  exam.baselines: [parent-scale, improvement]
