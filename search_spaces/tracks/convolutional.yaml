name: convolutional
version: 1
description: A CNN trained end to end on Fashion-MNIST, by 20 clients of about two classes. Two attack. It wants a GPU.
settings:
  dataset: fashion_mnist
  model: cnn
  clients: 20
  byzantine: 2
  partition: shards
  batch_size: 10
  rounds: 600
  public_size: 50
learning_rates: [0.0125, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8]
