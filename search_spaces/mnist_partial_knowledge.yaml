name: mnist_partial_knowledge
description: An adversary that sees two honest updates, on iid and skewed data (Figure 13, Table 3).
base:
  dataset: mnist
  visible_honest: 2
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  mu: [0, 0.9]
  defense: [oracle, mean, server_only, krum, comed, uniform_mix, robust_tailor]
  attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}, {name: attack_tailor, pool: [krum, comed]}]
