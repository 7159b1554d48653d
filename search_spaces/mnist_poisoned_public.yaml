name: mnist_poisoned_public
description: A public set of which a sixth has flipped or random labels (Figure 4).
base:
  dataset: mnist
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - defense: [server_only, robust_tailor]
    public_poison: [none, flip, random]
    attack: &attacks [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}, {name: attack_tailor, pool: [krum, comed]}]
  # These never read the public set.
  - defense: [oracle, mean, uniform_mix]
    attack: *attacks
