name: gaa_mnist
description: GAA and its baselines when seven of ten clients attack, with a QV set of ten.
base:
  dataset: mnist
  clients: 10
  byzantine: 7
  public_size: 10
  lr: 0.05
  rounds: 600
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - variant:
      - {label: oracle, defense: oracle}
      - {label: gaa, defense: {name: gaa, bound: null}}
      - {label: gaa with agreement, defense: {name: gaa, features: agreement, bound: null}}
      # Rules that need an honest majority are told the largest f that they can serve.
      - {label: krum, defense: krum, assumed_byzantine: 3}
      - {label: comed, defense: comed, assumed_byzantine: 4}
    attack: &attacks [sign_flip, {name: gaussian, mean: 0.01, std: 0.0001}]
    seed: [0, 1, 2]
  - variant:
      - {label: mean, defense: mean}
      - {label: medoid, defense: medoid, assumed_byzantine: 4}
      - {label: brute_force, defense: brute_force, assumed_byzantine: 4}
      - {label: bulyan, defense: bulyan, assumed_byzantine: 1}
      - {label: zeno, defense: {name: zeno, rho: 0.0005}}
      - {label: fltrust, defense: fltrust}
      - {label: server_only, defense: server_only}
    attack: *attacks
