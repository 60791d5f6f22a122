# The general planning policy that ships. Set task.data to the folder of the public planning data.
task: {name: planning-public, data: ../shared/data/planning}
levels: [agents, services, services-bare, taskbench, nestful, nestful-bare, seal, seal-bare, seal-made]
demonstrations: {problems: 5400, validation_problems: 450}
cloning: {epochs: 6, batch_size: 128, optimiser: muon, learning_rate: 0.004, anneal: 0.6, patience: 6}
grpo:
  steps: 100
  objective: flow_grpo
  minibatches: 1
  learning_rate: 0.0005
  validation_problems: 450
  validate_every: 50
  checkpoint_every: 50
exam: {episodes: 1800}
debug: {task.sets: [agents], levels: [agents]}
