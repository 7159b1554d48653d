name: mnist_public_fraction
description: Public sets from 0.1% to 5% of the data (Figure 10).
base:
  dataset: mnist
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - defense: [server_only, robust_tailor]
    public_fraction: [0.001, 0.01, 0.05]
    attack: &attacks [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}, {name: attack_tailor, pool: [krum, comed]}]
  # These never read the public set, so one size is enough.
  - defense: [oracle, mean, uniform_mix]
    attack: *attacks
