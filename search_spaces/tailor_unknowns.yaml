name: tailor_unknowns
description: RobustTailor's claims that did not reproduce, over the learning rate and batch size that its text leaves open.
base:
  dataset: mnist
  rounds: 600
  eval_every: 20
grid:
  - &unknowns
    lr: [0.01, 0.1]
    batch_size: [16, 50]
    defense: [oracle, krum, comed, robust_tailor]
    attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}]
  - {<<: *unknowns, defense: [krum, comed], attack: [stochastic, attack_tailor]}
  - {<<: *unknowns, dataset: fashion_mnist, defense: [oracle, comed], attack: [{name: reverse, epsilon: 100}]}
  - {<<: *unknowns, mu: 0.5}
  - {<<: *unknowns, byzantine: 4}
  - <<: *unknowns
    defense: [{name: err, rule: comed}, {name: lfr, rule: comed}]
    attack: [{name: reverse, epsilon: 100}]
  - <<: *unknowns
    defense: [{name: robust_tailor, pool: [krum, comed, trimmed_mean, geomed], simulate_every: 10}]
resources:
  clients_per_actor: 0
