version: 1
task:
  name: tests.toys:Thrifty
  clumsiness: 0.0
seed: 0
batch: 16
rewards: {}
stages: {}
demonstrations:
  problems: 4
  validation_problems: 2
  keep_failures: false
  min_metrics: {}
cloning:
  epochs: 1
  batch_size: 64
  optimiser: adamw
  learning_rate: 0.001
  decay: 1.0
  anneal: 0.0
  weight_decay: 0.01
  max_grad_norm: 1.0
  patience: 4
grpo:
  steps: 2
  groups: 2
  group_size: 8
  temperature: 1.0
  epochs: 1
  minibatches: 2
  learning_rate: 0.001
  decay: 1.0
  max_grad_norm: 1.0
  objective:
    preset: grpo
    scale_advantages: true
    surrogate: clipped
    ratio: token
    clip_low: 0.2
    clip_high: 0.2
    dgro_gain: 1.0
    dgro_restraint: 0.1
    weights: episode
    kl: 0.01
    entropy: 0.0
    discount: 1.0
    dynamic_sampling: false
    max_refills: 3
    mask_truncated: false
    overlong_buffer: 0.0
  validation_problems: 2
  validate_every: 20
  checkpoint_every: 5
  shuffle_rewards: false
monitor:
  window: 10
  probe_problems: 2
  responses: {}
  reweight_by: 0.5
  max_rollbacks: 3
  ignore_metrics: []
  limits:
    flat_groups: 0.9
    dominance: 0.7
    same_actions: 0.95
    entropy: 0.02
    always_hit: 0.99
    variation: 0.01
    fall: 0.1
    drift: 1.0
    kl: 100.0
    gradient: 10.0
exam:
  episodes: 4
  seed: 0
