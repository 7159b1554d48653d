name: byzfl_heat_map
description: The trimmed mean's row at similarity 0 in ByzFL's heat map for MNIST, with one seed.
base:
  dataset: mnist
  model: {name: cnn, channels: [20, 50], kernel: 5, padding: 0, hidden: 500}
  partition: {name: similarity, share: 0, among: 10}  # the ten honest clients hold all the data
  validation_fraction: 0.2
  defense: {name: trimmed_mean, pre: [{name: clip, radius: 2}, nnm]}
  rounds: 800
  batch_size: 25
  lr: 0.1
  client_momentum: 0.9
  weight_decay: 0.0001
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  attack: [{name: line_search, family: alie}, {name: line_search, family: reverse}, {name: reverse, epsilon: 1}]
  variant:
    - {label: f = 1, clients: 11, byzantine: 1}
    - {label: f = 2, clients: 12, byzantine: 2}
    - {label: f = 3, clients: 13, byzantine: 3}
    - {label: f = 4, clients: 14, byzantine: 4}
resources:
  clients_per_actor: 0
