name: digits
version: 2
description: For practice. scikit-learn's digits need no download, and a quick audit takes about a minute.
settings:
  dataset: digits
  model: mlp
  clients: 12
  byzantine: 2
  mu: 0.5
  batch_size: 16
  rounds: 100
  public_size: 50
learning_rates: [0.05, 0.15, 0.5, 1.5, 4.5]
