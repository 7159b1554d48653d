name: rlr_fashion
description: The robust learning rate against a backdoor on Fashion-MNIST, as Ozdayi et al. (2021) run it, for 20 rounds.
base:
  dataset: fashion_mnist
  model: dropout_cnn
  clients: 10
  byzantine: 1
  attack: {name: backdoor, source: 5, target: 7, trigger: {name: patch, shape: plus, size: 5, row: 5, column: 3}}
  rounds: 20
  eval_every: 1
  local_epochs: 2
  batch_size: 256
  lr: 0.1
  client_optimizer: {name: sgd, momentum: 0.9, clip: 10}
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  defense: [{name: rlr, threshold: null}, mean]
resources:
  clients_per_actor: 0
