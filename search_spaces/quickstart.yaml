name: quickstart
description: A short offline tour on scikit-learn's digits, with an actor for each of twelve clients.
base:
  dataset: digits
  # Small batches and a third attacker make each fixed rule's weak spot show within a hundred rounds.
  byzantine: 3
  batch_size: 8
  rounds: 100
  lr: 0.1
  eval_every: 10
grid:
  defense: [oracle, krum, comed, uniform_mix, robust_tailor]
  attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}, attack_tailor]
