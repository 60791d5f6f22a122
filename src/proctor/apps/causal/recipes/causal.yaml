# Causal experiment design: the recipe of the shipped surrogate and policy. About half an hour on one core.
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
  # How pairs talk to one another carries over. How each reads its statistics has to change.
  transfer_1: &transfer
    <<: *fitting
    problems: 1000
    epochs: 1
    learning_rate: 0.003
    freeze: ["opening.*", "*.send.*", "*.pool.*"]
  transfer_2: *transfer
  transfer_3: {<<: *transfer, problems: 8000, anneal: 0.8}
demonstrations:
  problems: 160
  validation_problems: 24
  keep_failures: true
  min_metrics: {expert_passed: 1}
cloning:
  epochs: 30
  learning_rate: 0.003
  decay: 0.9
grpo:
  steps: 150
  groups: 16
  group_size: 64
  epochs: 2
  learning_rate: 0.003
  decay: 0.985
  objective: {entropy: 0.02}
  validation_problems: 25
  validate_every: 5
# The windows are 50, 75, 100, 150 and 200 validation problems long.
curriculum:
  - {levels: tiny-choice, steps: 15, until: {metric: parent_f1, at_least: 0.8, window: 2}}
  - {levels: small-choice, steps: 20, until: {metric: parent_f1, at_least: 0.7, window: 3}}
  - {levels: medium-choice, steps: 25, until: {metric: parent_f1, at_least: 0.6, window: 4}}
  - {levels: large-choice, steps: 35, until: {metric: parent_f1, at_least: 0.5, window: 6}}
  - levels: {huge-choice: 2, large-choice: 1, medium-choice: 1, small-choice: 1, tiny-choice: 1}
    until: {metric: parent_f1, at_least: 0.4, window: 8}
monitor: {probe_problems: 10}
exam:
  episodes: 100
  baselines: [parent-scale, dag-greedy, random, improvement]
debug: {task.experiments: 3, levels: [tiny, small], grpo.validation_problems: 4, exam.episodes: 6}
