# Train a small language model to repair linear models, by SFT and then GRPO, on a CPU.
task: {name: lp-repair, sudden_death: true}
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  max_new_tokens: 64
  constrained: true
levels: [easy]
# With one edit an episode, all are equally efficient.
rewards: {efficiency: 0}
batch: 4
demonstrations:
  problems: 12
  validation_problems: 2
cloning:
  epochs: 1
  batch_size: 4
  learning_rate: 0.001
grpo:
  steps: 10
  groups: 4
  group_size: 6
  objective: {weights: token, kl: 0}
  learning_rate: 0.0003
  schedule: linear
  validation_problems: 0
exam:
  episodes: 50
