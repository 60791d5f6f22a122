# Train the call policy that ships, which picks tools and their arguments. Set task.data to the public planning data.
task: {name: planning-calls, data: ../shared/data/planning}
# A level is listed as often as its share of the problems, and gives each of its own at most once to cloning.
levels: [generated, generated, generated, generated, described, described, seal, multiplied, withheld, nestful, simple_python, multiple, parallel, irrelevance, live_simple, mismatched]
batch: 32
# The expert fails where a right value is not in the request, and its other decisions are still right.
demonstrations: {problems: 9600, validation_problems: 320, keep_failures: true}
cloning: {epochs: 8, batch_size: 128, optimiser: muon, learning_rate: 0.004, anneal: 0.8, patience: 8}
grpo:
  steps: 60
  groups: 32
  group_size: 6
  minibatches: 1
  objective: flow_grpo
  learning_rate: 0.0007
  decay: 0.98
  validation_problems: 480
  validate_every: 30
  checkpoint_every: 30
monitor: false
exam: {episodes: 1300}
debug: {task.data: null, task.generated: 24, levels: [generated]}
