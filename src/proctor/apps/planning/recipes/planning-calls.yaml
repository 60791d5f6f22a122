# Train the call policy that ships, which picks tools and their arguments. Set task.data to the public planning data.
task: {name: planning-calls, data: ../shared/data/planning}
# A level is listed as often as its share of the problems, and gives each of its own at most once to cloning.
levels: [generated, generated, generated, generated, seal, seal, multiplied, nestful, simple_python, multiple, parallel, irrelevance, live_simple, mismatched]
batch: 32
# The expert fails where a right value is not in the request, and its other decisions are still right.
demonstrations: {problems: 5600, validation_problems: 280, keep_failures: true}
cloning: {epochs: 4, batch_size: 128, optimiser: muon, learning_rate: 0.004, anneal: 0.8, patience: 4}
grpo:
  steps: 40
  groups: 28
  group_size: 6
  minibatches: 1
  objective: flow_grpo
  learning_rate: 0.0007
  decay: 0.97
  validation_problems: 280
  validate_every: 20
  checkpoint_every: 20
monitor: false
exam: {episodes: 1300}
debug: {task.data: null, task.generated: 24, levels: [generated]}
