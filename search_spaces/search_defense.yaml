name: search_defense
description: Tune momentum and the steps before a trimmed mean, for the worst case over four attacks on skewed data.
base:
  dataset: mnist
  defense: trimmed_mean
  mu: 0.9
  lr: 0.05
  rounds: 400
  validation_fraction: 0.05
grid:
  attack: [{name: reverse, epsilon: 3}, {name: alie, z: -1.5}, mimic, min_max]
search:
  goal: maximize
  over:
    client_momentum: {low: 0, high: 0.99}
    defense.pre: [[], [nnm], [arc, nnm], [arc, bucketing]]
  trials: 20
  asha: {min_rounds: 100}
