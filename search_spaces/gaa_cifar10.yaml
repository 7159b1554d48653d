name: gaa_cifar10
description: GAA on CIFAR-10 with a small CNN, when seven of ten clients attack.
base:
  dataset: cifar10
  model: cnn
  clients: 10
  byzantine: 7
  public_size: 10
  lr: 0.05
  rounds: 5000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  variant:
    - {label: oracle, defense: oracle}
    - {label: gaa, defense: {name: gaa, bound: null}}
    - {label: gaa with agreement, defense: {name: gaa, features: agreement, bound: null}}
    - {label: comed, defense: comed, assumed_byzantine: 4}
    - {label: server_only, defense: server_only}
  attack: [sign_flip, {name: gaussian, mean: 0.01, std: 0.0001}]
  seed: [0, 1, 2]
