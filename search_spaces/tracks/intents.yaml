name: intents
version: 1
description: Banking77's questions as MiniLM's vectors, over 50 unlike clients. Five of them attack.
settings:
  dataset: banking77
  model: logreg
  clients: 50
  byzantine: 5
  partition: {name: dirichlet, alpha: 0.5}
  batch_size: 20
  rounds: 150
  public_size: 231  # three for each intent, on average
class_harm: worst_tenth
learning_rates: [0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12]
