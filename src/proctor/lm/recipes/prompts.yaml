# Train a language model on a JSONL of prompts. Set task.file and task.reward.
task:
  name: prompts
  file: prompts.jsonl
  reward: rewards:correct  # module:function, or a list of them
  success_at: null         # the first function's score that counts as success
model: HuggingFaceTB/SmolLM2-135M-Instruct
grpo:
exam:
