name: tailor_unknowns
description: RobustTailor's claims that did not reproduce, over the learning rate and batch size that its text leaves open.
base:
  dataset: mnist
  rounds: 600
  eval_every: 20
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - lr: [0.01, 0.1]
    batch_size: [16, 50]
    defense: [oracle, krum, comed, robust_tailor]
    attack: &both [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}]
  - &short  # the other spaces have the small learning rate
    lr: 0.1
    batch_size: [16, 50]
    rounds: 200
    mu: 0.5
    defense: [krum, comed, robust_tailor]
    attack: *both
  - {<<: *short, mu: 0, byzantine: 4}
  - {<<: *short, mu: 0, defense: [krum, comed], attack: [stochastic, {name: attack_tailor, pool: [krum, comed]}]}
  - {<<: *short, mu: 0, dataset: fashion_mnist, defense: [oracle, comed], attack: &large [{name: reverse, epsilon: 100}]}
  - {<<: *short, mu: 0, defense: [{name: err, rule: comed}, {name: lfr, rule: comed}], attack: *large}
  - {<<: *short, mu: 0, defense: [{name: robust_tailor, pool: [krum, comed, trimmed_mean, geomed], simulate_every: 10}]}
  - &long  # Comed's swings may come late
    lr: 0.1
    batch_size: [16, 50]
    rounds: 3000
    eval_every: 50
    dataset: [mnist, fashion_mnist]
    defense: [comed]
    attack: *large
  - {<<: *long, dataset: mnist, batch_size: 16, rounds: 15000}
resources:
  clients_per_actor: 0
