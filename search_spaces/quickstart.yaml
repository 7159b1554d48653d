name: quickstart
description: A short offline tour on scikit-learn's digits, with an actor for each of twelve clients.
base:
  dataset: digits
  rounds: 150
  lr: 0.1
  eval_every: 10
grid:
  defense: [oracle, krum, comed, uniform_mix, robust_tailor]
  attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}, attack_tailor]
