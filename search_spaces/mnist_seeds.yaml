name: mnist_seeds
description: The central experiment over three seeds (Figures 6a to 6c).
base:
  dataset: mnist
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  defense: [oracle, mean, server_only, krum, comed, uniform_mix, robust_tailor]
  attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}, {name: attack_tailor, pool: [krum, comed]}]
  seed: [0, 1, 2]
