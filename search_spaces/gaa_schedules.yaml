name: gaa_schedules
description: GAA against nine attackers in ten, against a pretense, and against roles that change every five rounds.
base:
  dataset: mnist
  clients: 10
  public_size: 10
  lr: 0.05
  rounds: 600
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - byzantine: 9
    defense: &defenses [oracle, {name: gaa, bound: null}, {name: gaa, features: agreement, bound: null}]
    attack: &attacks [sign_flip, {name: gaussian, mean: 0.01, std: 0.0001}]
    seed: &seeds [0, 1, 2]
  - byzantine: 7
    schedule: [pretense, randomized]
    defense: *defenses
    attack: *attacks
    seed: *seeds
  # Beyond the paper's assumptions: no client is always honest.
  - byzantine: 7
    schedule: {name: randomized, spare_one: false}
    defense: *defenses
    attack: sign_flip
    seed: *seeds
  - clients: 50
    byzantine: 45
    defense: *defenses
    attack: *attacks
    seed: *seeds
