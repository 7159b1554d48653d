name: gaa_unknowns
description: GAA's claims that did not reproduce, over the learning rate and batch size that we had to guess.
base:
  clients: 10
  byzantine: 7
  public_size: 10
  rounds: 600
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  - &mnist
    dataset: mnist
    lr: [0.01, 0.2]
    batch_size: [16, 50]
    defense: [oracle, {name: gaa, bound: null}]
    attack: {name: gaussian, mean: 0.01, std: 0.0001}
    byzantine: 9
  - {<<: *mnist, byzantine: 7, schedule: randomized}
  - dataset: {name: table, path: sentiment/yelp_labelled.txt, columns: [sentence, sentiment], label: sentiment, text: sentence}
    public_dataset: {name: table, path: sentiment/amazon_cells_labelled.txt, columns: [sentence, sentiment], label: sentiment}
    model: logreg
    lr: [0.3, 10]
    batch_size: [16, 50]
    defense: [oracle, {name: gaa, bound: null}]
    attack: sign_flip
    schedule: randomized
resources:
  clients_per_actor: 0
