name: worst_case_known_public
description: Attackers who know the server's 50 public samples exactly.
base:
  mu: 0.9
  public_size: 50
  lr: 0.05
  rounds: 400
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - dataset: &datasets [mnist, fashion_mnist]
    defense: &defenses [guided_tailor, {name: fltrust, samples: 20}]
    attack: [{name: known_public, victim: 0}, &strong {name: known_public, victim: all, strength: 3}, {name: tuned, knows_public: true}]
  # Training under this attack is chaotic, so one seed says little.
  - dataset: *datasets
    defense: *defenses
    attack: *strong
    seed: [1, 2]
