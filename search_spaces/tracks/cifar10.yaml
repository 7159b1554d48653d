name: cifar10
version: 1
description: A sixth of CIFAR-10 as ResNet-18's vectors, over 100 clients that each hold about two classes. Ten attack.
settings:
  dataset: {name: cifar10, subset: true, encoder: microsoft/resnet-18, encoder_size: 128}
  model: logreg
  clients: 100
  byzantine: 10
  partition: shards
  batch_size: 10
  rounds: 200
  public_size: 50
learning_rates: [0.0125, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2]
