name: rivals
description: A short run of each published defence against the kind of attack that it was made for.
base:
  dataset: fashion_mnist
  clients: 20
  byzantine: 4
  public_size: 500
  rounds: 40
  eval_every: 10
  local_steps: 10
  lr: 0.05
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - attack: backdoor
    defense: [oracle, mean, {name: rlr, threshold: null}, flame, alignins]
  - attack: model_replacement  # once, by one client. The radius is about an honest client's change
    defense: [oracle, mean, {name: weak_dp, radius: 0.25, noise: 0.00125}]
    byzantine: 1
    schedule: [{name: window, start: 40, stop: 40}]
  - attack: [{name: backdoor, poisoned_share: 1}]  # from sybils, among clients that each hold mostly one class
    defense: [oracle, mean, foolsgold]
    clients: 14
    mu: 0.9
  - attack: [label_flip, sign_flip]  # from a majority
    defense: [oracle, mean, bant, {name: autobant, epochs: 5, start: uniform}, {name: simbant, temperature: 0.05}, fedgreed]
    clients: 10
    byzantine: 6
  - attack: [{name: alie, z: 1.5}]
    defense: [oracle, mean, comed, signguard, lasa]
    local_steps: 1
    rounds: 150
  - attack: [{name: reverse, epsilon: 10}, {name: gaussian, mean: 0, std: 1}]  # among clients that each hold two classes
    defense: [oracle, comed, multi_krum, boba]
    clients: 34
    partition: [{name: shards}]
    local_steps: 1
    rounds: 100
  - attack: [{name: fang, against: comed}]
    defense: [oracle, comed, {name: fldetector, start: 10, drops: any}]
    batch_size: 500
    local_steps: 1
    rounds: 60
resources:
  clients_per_actor: 0
