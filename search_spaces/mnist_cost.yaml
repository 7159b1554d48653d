name: mnist_cost
description: The time per round of each defence (Appendix H). Read it with --metric seconds_per_round.
base:
  dataset: mnist
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  defense: [oracle, mean, server_only, krum, comed, uniform_mix, robust_tailor, {name: robust_tailor, simulate_every: 10}]
  attack: [{name: reverse, epsilon: 0.5}, {name: attack_tailor, pool: [krum, comed]}]
resources:
  # One trial at a time, with no transport in its rounds.
  clients_per_actor: 0
  max_concurrent: 1
