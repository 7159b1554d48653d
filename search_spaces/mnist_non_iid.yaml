name: mnist_non_iid
description: Three non-iid degrees (Figure 7).
base:
  dataset: mnist
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  mu: [0.1, 0.5, 0.9]
  defense: [oracle, mean, server_only, krum, comed, uniform_mix, robust_tailor]
  attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}, {name: attack_tailor, pool: [krum, comed]}]
