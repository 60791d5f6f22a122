# Train only the causal acquisition policy, on top of the shipped surrogate.
task: {name: causal, surrogate: shipped}
levels: [tiny, small, medium, large, huge]
batch: 8
demonstrations:
  problems: 100
  validation_problems: 16
  keep_failures: true
  min_metrics: {expert_passed: 1}
cloning:
  epochs: 30
  learning_rate: 0.003
  decay: 0.9
grpo:
  steps: 128
  groups: 16
  group_size: 64
  epochs: 2
  learning_rate: 0.003
  decay: 0.985
  objective: {entropy: 0.03}
  validation_problems: 50
  validation_levels: [tiny-choice, small-choice, medium-choice, large-choice, huge-choice]
  validate_every: 8
curriculum:
  - {levels: tiny-choice, steps: 16, until: {metric: parent_f1, at_least: 0.8, window: 1}}
  - {levels: small-choice, steps: 24, until: {metric: parent_f1, at_least: 0.7, window: 2}}
  - {levels: medium-choice, steps: 24, until: {metric: parent_f1, at_least: 0.6, window: 2}}
  - {levels: large-choice, steps: 32, until: {metric: parent_f1, at_least: 0.5, window: 3}}
  # The smaller graphs come back, so that they are not forgotten.
  - levels: {huge-choice: 2, large-choice: 1, medium-choice: 1, small-choice: 1, tiny-choice: 1}
    until: {metric: parent_f1, at_least: 0.4, window: 4}
monitor: {probe_problems: 10}
exam:
  episodes: 100
  baselines: [parent-scale, dag-greedy, random, improvement]
debug: {task.experiments: 2, levels: [tiny], exam.episodes: 4}
