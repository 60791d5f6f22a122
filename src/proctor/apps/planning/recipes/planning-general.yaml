# Train the general planning policy that ships. Set task.data to the folder of the public planning data.
task: {name: planning-public, data: ../shared/data/planning}
levels: [agents, services, services-bare, taskbench, nestful, nestful-bare, seal, seal-bare, seal-made]
demonstrations: {problems: 5400, validation_problems: 450}
cloning: {epochs: 6, batch_size: 128, optimiser: muon, learning_rate: 0.004, anneal: 0.6, patience: 6}
# Reinforcement adds nothing on validation problems here, where every request has its plan.
exam: {episodes: 1800}
debug: {task.sets: [agents], levels: [agents]}
