# Train the shipped causal acquisition policy in random laboratories, on top of the shipped surrogate.
task: {name: causal, surrogate: shipped, demonstrator: improvement}
levels: [laboratory-choice]
batch: 8
# The policy starts as a copy of expected improvement. Cloning is brief, so that it still tries other candidates.
demonstrations:
  problems: 24
  validation_problems: 4
  keep_failures: true
cloning:
  epochs: 6
  batch_size: 8
  learning_rate: 0.003
  decay: 0.97
# A group makes one choice 64 times from one fitted model, so it compares the whole menu for the price of one episode.
# Advantages keep their size, because a rare large gain is what exploring is for.
grpo:
  steps: 36
  groups: 12
  group_size: 64
  epochs: 3
  learning_rate: 0.003
  decay: 0.96
  objective: {entropy: 0.003, kl: 0, scale_advantages: false}
  validation_problems: 40
  validate_every: 36
monitor: {probe_problems: 6}
exam:
  episodes: 60
  baselines: [improvement, greedy, random]
debug: {task.experiments: 2, grpo.groups: 2, monitor.probe_problems: 1, exam.episodes: 2}
