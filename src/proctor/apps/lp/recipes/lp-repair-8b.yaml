# Train a 7.6B language model to repair linear models, with LoRA on one 80 GB GPU. It is untried at this size.
task: {name: lp-repair, sudden_death: true}
model:
  name: Qwen/Qwen2.5-7B-Instruct
  dtype: bfloat16
  gradient_checkpointing: true
  max_new_tokens: 48
levels: [easy, medium, hard, expert]
batch: 8
demonstrations:
  problems: 4000
  validation_problems: 200
cloning:
  epochs: 2
  micro_batch: 4
  learning_rate: 0.0001
grpo:
  steps: 400
  groups: 16
  group_size: 8
  minibatches: 2
  micro_batch: 4
  learning_rate: 0.00001
  objective: {preset: dapo, overlong_buffer: 0}
  validation_problems: 200
  validate_every: 20
curriculum:
  - levels: easy
    steps: 40
    epochs: 2
    goals: [{level: easy, at_least: 0.95}, {level: easy, metric: diagnosis_f1, at_least: 0.7}]
  - levels: [easy, medium]
    steps: 80
    epochs: 2
    goals: [{level: medium, at_least: 0.8}]
  - levels: [medium, hard]
    steps: 140
    epochs: 2
    goals: [{level: hard, at_least: 0.6}]
  - levels: [hard, expert]
    steps: 140
    epochs: 2
    goals: [{level: expert, at_least: 0.4}]
exam:
  episodes: 800
