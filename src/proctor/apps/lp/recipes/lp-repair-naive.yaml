# Train LP repair on a published reward that can be gamed, to see the monitor raise an alert.
task: {name: lp-repair, reward: published}
levels: [A-easy, C-easy, D-easy]  # faults in rows
batch: 8
grpo:
  steps: 30
  learning_rate: 0.003
  objective: {kl: 0}
  validation_problems: 64
exam:
  episodes: 100
