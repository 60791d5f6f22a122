# Learn by GRPO to choose a database's indexes within a storage budget.
task: database-indexes
grpo:
  steps: 100
  learning_rate: 0.003
  validation_problems: 100
  objective: {kl: 0}
exam:
  episodes: 300
