name: worst_case_known_public
description: Attackers who know the server's 50 public samples exactly.
base:
  mu: 0.9
  public_size: 50
  lr: 0.05
  rounds: 400
  eval_every: 100
grid:
  dataset: [mnist, fashion_mnist]
  defense: [guided_tailor, {name: fltrust, samples: 20}]
  attack: [known_public, {name: known_public, victim: all, strength: 3}, {name: tuned, knows_public: true}]
