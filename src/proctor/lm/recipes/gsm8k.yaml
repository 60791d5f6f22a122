# Train a language model on GSM8K by GRPO, on one card. The two files are those of openai/grade-school-math.
task:
  name: prompts
  file: train.jsonl
  exam_file: test.jsonl
  prompt_column: question
  instructions: Solve the problem step by step, and end with the answer as a number.
  reward: proctor.lm.prompts.math_answers:last_number_is_right
  success_at: 1
model:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct
  max_new_tokens: 384
grpo:
  steps: 300
  groups: 32
  group_size: 8
  learning_rate: 0.00003
  warmup_updates: 10
  objective: {weights: token, kl: 0, clip_high: 0.28}
  validation_problems: 256
  validate_every: 25
exam:
  episodes: 1319
