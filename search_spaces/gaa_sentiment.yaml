name: gaa_sentiment
description: Yelp sentences under changing roles, with a QV set of 1 to 1,000 sentences from Amazon.
base:
  dataset: {name: table, path: sentiment/yelp_labelled.txt, columns: [sentence, sentiment], label: sentiment, text: sentence}
  public_dataset: {name: table, path: sentiment/amazon_cells_labelled.txt, columns: [sentence, sentiment], label: sentiment}
  model: logreg
  clients: 10
  byzantine: 7
  attack: sign_flip
  schedule: randomized
  lr: 3
  rounds: 600
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - defense: [{name: gaa, bound: null}, {name: gaa, features: agreement, bound: null}, server_only]
    public_size: [1, 10, 100, 1000]
    seed: &seeds [0, 1, 2]
  # It never reads the QV set, so one size is enough.
  - defense: oracle
    public_size: 10
    seed: *seeds
