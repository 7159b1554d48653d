name: fashion_main
description: iid Fashion-MNIST, where the small ε is 0.1 (Figures 1c, 1d and 6d to 6f).
base:
  dataset: fashion_mnist
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  defense:
    - oracle
    - mean
    - server_only
    - krum
    - comed
    - uniform_mix
    - name: robust_tailor
      attacks: &expected [{name: reverse, epsilon: 0.1}, {name: reverse, epsilon: 100}]
  attack: [{name: reverse, epsilon: 0.1}, {name: reverse, epsilon: 100}, {name: attack_tailor, attacks: *expected, pool: [krum, comed]}]
  seed: [0, 1, 2]
