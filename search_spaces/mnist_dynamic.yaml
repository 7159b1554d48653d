name: mnist_dynamic
description: One to three attackers in each round, while the server assumes two (Figure 12, Table 2).
base:
  dataset: mnist
  schedule: dynamic
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  public_donors: honest
grid:
  defense: [oracle, mean, server_only, krum, comed, uniform_mix, robust_tailor]
  attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}, {name: attack_tailor, pool: [krum, comed]}]
