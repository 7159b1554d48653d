name: majority
version: 2
description: Fashion-MNIST, shared out at random. Seven of twelve clients attack.
settings:
  dataset: fashion_mnist
  model: mlp
  clients: 12
  byzantine: 7
  batch_size: 50
  rounds: 400
  public_size: 50
learning_rates: [0.00625, 0.0125, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8]
