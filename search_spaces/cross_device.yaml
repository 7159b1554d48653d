name: cross_device
description: 100 clients, 20 a round and 20 attackers, on Fashion-MNIST split by Dirichlet, weighted by samples.
base:
  dataset: fashion_mnist
  partition: {name: dirichlet, alpha: 0.5}
  clients: 100
  clients_per_round: 20
  byzantine: 20
  assumed_byzantine: auto
  local_epochs: 1
  weighting: samples
  max_samples: 600  # the mean size. Attackers claim this bound, so a loose one gives them the majority of the weight.
  lr: 0.05
  rounds: 100
  eval_every: 20
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
resources:
  clients_per_actor: 50
grid:
  defense: [oracle, mean, comed, trimmed_mean, multi_krum]
  attack: [none, {name: alie, z: null}, {name: reverse, epsilon: 10}]
