name: cifar10_main
description: iid CIFAR-10 with a small CNN, where the small ε is 0.1 (Figures 6g to 6i).
base:
  dataset: cifar10
  model: cnn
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
