# Train the shipped causal acquisition policy in random laboratories, on top of the shipped surrogate.
task: {name: causal, surrogate: shipped, demonstrator: improvement}
levels: [laboratory-end]
batch: 8
# The policy starts as a copy of expected improvement.
demonstrations:
  problems: 20
  validation_problems: 2
  keep_failures: true
cloning:
  epochs: 30
  learning_rate: 0.003
  decay: 0.9
# An episode is the last two to five experiments of a campaign, so a choice is paid for what it leads to.
grpo:
  steps: 4
  groups: 4
  group_size: 4
  epochs: 2
  learning_rate: 0.001
  objective: {entropy: 0.03}
  validation_problems: 4
  validate_every: 4
monitor: {probe_problems: 6}
exam:
  episodes: 60
  baselines: [improvement, greedy, random]
debug: {task.experiments: 2, grpo.groups: 2, monitor.probe_problems: 1, exam.episodes: 2}
