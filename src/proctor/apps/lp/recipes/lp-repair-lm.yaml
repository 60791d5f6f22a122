# A language model learns LP repair in words: SFT on the heuristic's episodes, then GRPO. It wants a GPU.
task: lp-repair
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  max_new_tokens: 48
batch: 8
demonstrations:
  problems: 1000
  validation_problems: 50
cloning:
  learning_rate: 0.0005
grpo:
  steps: 100
  objective: flow_grpo
  micro_batch: 2
  learning_rate: 0.00005
exam:
