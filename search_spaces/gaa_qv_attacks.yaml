name: gaa_qv_attacks
description: Attacks on GAA's QV set. Read it with --metric worst_class_accuracy.
base:
  dataset: mnist
  clients: 10
  byzantine: 7
  public_size: 10
  lr: 0.05
  rounds: 600
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - public_classes: [[0, 1, 2, 3, 4, 5, 6, 7]]
    attack: missing_classes
    defense: &defenses [oracle, {name: gaa, bound: null}, {name: gaa, features: agreement, bound: null}]
  - attack: [{name: known_public, victim: 0}, label_flip]
    defense: *defenses
  # A QV set with the skew of the attackers' own data.
  - mu: 0.5
    public_donors: byzantine
    attack: sign_flip
    defense: *defenses
