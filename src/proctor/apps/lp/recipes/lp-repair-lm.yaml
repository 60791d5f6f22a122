# A small language model learns LP repair in words: SFT on the heuristic's episodes, then GRPO. It fits a CPU.
task: {name: lp-repair, sudden_death: true}
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  max_new_tokens: 32
levels: [easy]
batch: 4
demonstrations:
  problems: 120
  validation_problems: 8
cloning:
  epochs: 1
  batch_size: 4
  micro_batch: 1
  learning_rate: 0.001
grpo:
  steps: 8
  groups: 4
  group_size: 6
  objective: flow_grpo
  micro_batch: 6
  learning_rate: 0.0001
  validation_problems: 16
  validate_every: 8
exam:
  episodes: 40
