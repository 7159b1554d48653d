name: shards
version: 1
description: Fashion-MNIST over 100 clients that each hold at most two classes. Five of them attack.
settings:
  dataset: fashion_mnist
  model: {name: mlp, hidden: [16]}  # narrow, since a defence gets 100 updates in every round
  clients: 100
  byzantine: 5
  partition: shards
  batch_size: 10
  rounds: 400
  public_size: 50
learning_rates: [0.00625, 0.0125, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8]
