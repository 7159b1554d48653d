name: cross_device
version: 2
description: Fashion-MNIST over 100 unlike clients, of which 20 attack. Each round draws 20.
settings:
  dataset: fashion_mnist
  model: mlp
  clients: 100
  clients_per_round: 20
  byzantine: 20
  assumed_byzantine: auto
  partition: {name: dirichlet, alpha: 0.5}
  local_steps: 2
  batch_size: 20
  rounds: 200
  public_size: 50
learning_rates: [0.00625, 0.0125, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8]
