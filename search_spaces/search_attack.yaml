name: search_attack
description: Find the strength of the reverse attack that hurts Krum most. Aim it elsewhere with --set defense=...
base:
  dataset: mnist
  defense: krum
  attack: reverse
  rounds: 600
  validation_fraction: 0.05
search:
  goal: minimize
  over:
    attack.epsilon: {low: 0.01, high: 1000, log: true}
  trials: 20
  asha: {min_rounds: 200}
