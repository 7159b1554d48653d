name: backdoors
description: Five backdoors against ten defences on Fashion-MNIST, by success rate and accuracy.
base:
  dataset: fashion_mnist
  lr: 0.05
  local_steps: 5
  rounds: 100
  eval_every: 25
  public_size: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  variant:
    - {label: oracle, defense: oracle}
    - {label: mean, defense: mean}
    - {label: comed, defense: comed}
    - {label: multi_krum, defense: multi_krum}
    - {label: fltrust, defense: fltrust}
    - {label: guided_tailor, defense: guided_tailor}
    - {label: flame, defense: flame}
    - {label: rlr, defense: {name: rlr, threshold: null}}
    - {label: alignins, defense: alignins}
    # The radius is an honest client's usual change here, and the noise keeps its default ratio to the radius.
    - {label: weak_dp, defense: {name: weak_dp, radius: 0.14, noise: 0.0007}}
  attack: [backdoor, dba, model_replacement, neurotoxin, cover_stamp]
  seed: [0, 1, 2]
