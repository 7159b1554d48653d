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
  # The roles of the reference results. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - variant:
      - {label: oracle, defense: oracle}
      - {label: gaa, defense: gaa}
      - {label: gaa with agreement, defense: {name: gaa, features: agreement}}
      # Rules that need an honest majority are told the largest f that they can serve.
      - {label: krum, defense: krum, assumed_byzantine: 3}
      - {label: comed, defense: comed, assumed_byzantine: 4}
    attack: &attacks [sign_flip, gaussian]
    seed: [0, 1, 2]
  - variant:
      - {label: mean, defense: mean}
      - {label: medoid, defense: medoid, assumed_byzantine: 4}
      - {label: brute_force, defense: brute_force, assumed_byzantine: 4}
      - {label: bulyan, defense: bulyan, assumed_byzantine: 1}
      - {label: zeno, defense: zeno}
      - {label: fltrust, defense: fltrust}
      - {label: server_only, defense: server_only}
    attack: *attacks
