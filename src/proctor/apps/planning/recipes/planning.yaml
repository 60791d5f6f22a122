# Train the planner on a team's own tools. Set task.tools, and task.plans or task.feedback.
task: planning
demonstrations: {problems: 20000, validation_problems: 500}
cloning: {epochs: 7, batch_size: 64, learning_rate: 0.003, anneal: 1, patience: 7}
grpo:
  steps: 5000
  passes: 10
  groups: 16
  minibatches: 1
  objective: flow_grpo
  temperature: 1.4
  learning_rate: 0.0015
  decay: 0.9985
  validation_problems: 500
  validate_every: 200
  checkpoint_every: 200
# The probe's random policies build the longest plans, which are slow, so it gets few problems.
monitor: {probe_problems: 8}
exam: {episodes: 1000}
debug: {task.generated: 60}
