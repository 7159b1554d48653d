name: aimed_attacks
description: A short run of each newer attack against the defence that it was made for, beside no attack.
base:
  dataset: fashion_mnist
  clients: 20
  byzantine: 4
  public_size: 100
  rounds: 150
  lr: 0.05
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - defense: trimmed_mean
    attack: [none, mpaf, {name: sparse, z: null, masked_z: 1.5}, {name: agr_tailored, direction: std}]
  - defense: trimmed_mean
    attack: [none, poisonedfl]  # its harm adds up slowly
    rounds: 1500
  - defense: [{name: centered_clipping, radius: 1}]
    attack: [none, {name: rop, z: 1}]
    client_momentum: 0.9
  - defense: fltrust
    attack: [none, fltrust_adaptive]
  - defense: mean
    attack:
      - none
      - {name: byzmean, z: 0.5}
      - badnets
      - blended
      - {name: a3fl, trigger: {name: learned, size: 5, bound: 2, momentum: 0}}
      - pgd
      - targeted_label_flip
  - defense: mean
    attack: [targeted_label_flip]  # from a majority, whose label outvotes the true one
    byzantine: 12
resources:
  clients_per_actor: 0
