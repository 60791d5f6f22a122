# Train a 7.6B language model as the planner, with LoRA on one 80 GB GPU. It is untried at this size.
task: planning
model:
  name: Qwen/Qwen2.5-7B-Instruct
  dtype: bfloat16
  gradient_checkpointing: true
  max_new_tokens: 24
batch: 8
demonstrations: {problems: 2000, validation_problems: 100}
cloning: {epochs: 2, micro_batch: 4, learning_rate: 0.0001}
grpo:
  steps: 2000
  passes: 10
  groups: 16
  micro_batch: 2
  objective: flow_grpo
  learning_rate: 0.00001
  validation_problems: 100
  validate_every: 25
exam: {episodes: 500}
debug: {task.generated: 60}
