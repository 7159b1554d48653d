name: mnist_main
description: RobustTailor's central experiment, on iid MNIST (Figures 1a, 1b, 2 and 3).
base:
  dataset: mnist
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  defense: [oracle, mean, server_only, krum, comed, uniform_mix, robust_tailor]
  attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}, stochastic, {name: attack_tailor, pool: [krum, comed]}]
