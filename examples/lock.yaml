task: lock:Lock
levels: [hard]  # the exam's, and those that choose the best checkpoint
grpo:
  steps: 40
  learning_rate: 0.01
  objective: dr_grpo
  validate_every: 4
  validation_problems: 50
curriculum:
  - levels: easy
    until: {metric: success, at_least: 0.9, window: 2}
  - levels: {medium: 3, hard: 1}
    steps: 8
  - levels: hard
exam:
  episodes: 200
