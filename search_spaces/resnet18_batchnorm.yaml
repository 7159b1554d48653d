name: resnet18_batchnorm
description: torchvision's ResNet-18 with BatchNorm, briefly, on the CIFAR-10 subset.
base:
  dataset: {name: npz, path: cifar10_subset.npz}
  model: {name: torchvision, architecture: resnet18}
  clients: 5
  byzantine: 1
  local_steps: 2
  batch_size: 32
  lr: 0.03
  rounds: 40
  eval_every: 20
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  defense: [mean, trimmed_mean]
  attack: [none, {name: reverse, epsilon: 10}]
