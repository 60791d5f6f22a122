# Train a small language model to repair linear models, by SFT and then GRPO, on a CPU.
task: {name: lp-repair, sudden_death: true}
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  max_new_tokens: 64
  constrained: true
levels: [easy]
batch: 4
demonstrations:
  problems: 40
  validation_problems: 3
cloning:
  epochs: 1
  batch_size: 4
  learning_rate: 0.001
grpo:
  steps: 4
  groups: 3
  group_size: 6
  objective: flow_grpo
  micro_batch: 6
  learning_rate: 0.0001
  validation_problems: 8
  validate_every: 4
exam:
  episodes: 20
