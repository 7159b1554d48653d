name: worst_case
description: GuidedTailor beside today's defences on skewed data, with 50 public samples.
base:
  mu: 0.9
  public_size: 50
  lr: 0.05
  rounds: 400
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  # Each defence has the options that did best on validation data.
  - dataset: &datasets [mnist, fashion_mnist]
    variant:
      - {label: guided_tailor, defense: guided_tailor}
      - {label: fltrust, defense: {name: fltrust, samples: 20}}
      - label: momentum + ARC + NNM + TM
        defense: {name: trimmed_mean, pre: [arc, nnm]}
        client_momentum: 0.5
      - label: robust_tailor with a tuned pool
        defense: {name: robust_tailor, pool: [mean, caf, geomed], per_donor: true, solver: exact}
    attack: &attacks
      - none
      - {name: reverse, epsilon: 0.5}
      - {name: reverse, epsilon: 3}
      - {name: reverse, epsilon: 100}
      - {name: alie, z: 1.5}
      - {name: alie, z: -1.5}
      - mimic
      - {name: min_max, direction: std}
      - tuned
    seed: &seeds [0, 1, 2]
  - dataset: *datasets
    variant: {label: robust_tailor as in the paper, defense: robust_tailor}
    attack: *attacks
  # These never read a Byzantine update, so one attack stands for all.
  - dataset: *datasets
    variant: [{label: oracle, defense: oracle}, {label: server_only, defense: server_only}]
    attack: [none, {name: reverse, epsilon: 0.5}]
    seed: *seeds
