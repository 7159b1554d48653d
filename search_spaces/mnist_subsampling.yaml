name: mnist_subsampling
description: The server draws ten of the twelve clients in each round (Figure 11).
base:
  dataset: mnist
  clients_per_round: 10
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
  assumed_byzantine: 2
grid:
  defense: [oracle, mean, server_only, krum, comed, uniform_mix, robust_tailor]
  attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}, {name: attack_tailor, pool: [krum, comed]}]
