name: mnist_unexpected
description: Attacks that the server's game does not hold (Figure 5).
base:
  dataset: mnist
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - defense: [oracle, mean, server_only, krum, comed, uniform_mix, robust_tailor]
    attack: [{name: reverse, epsilon: 0.1}, {name: reverse, epsilon: 150}]
  # Against these two the paper widens the pool and halves the learning rate.
  - lr: 0.005
    defense:
      - oracle
      - mean
      - server_only
      - krum
      - comed
      - name: uniform_mix
        pool: &pool [krum, comed, geomed, bulyan]
      - name: robust_tailor
        pool: *pool
    attack: [mimic, {name: alie, z: null}]
