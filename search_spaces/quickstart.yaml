name: quickstart
description: A short offline tour on scikit-learn's digits, with an actor for each of twelve clients.
explanation: |
  Three of twelve clients send the honest mean, reversed and multiplied by epsilon. Read the table row by row.
  - krum picks one central update. It looks safe against the huge lie, but picks the small one, and is ruined.
  - comed takes each coordinate's median. It copes with the small lie, but the huge one drags the median aside.
  - robust_tailor draws one of those two in each round, so the small lie hurts it almost as much as krum.
  - guarded_tailor checks the updates against 30 samples of its own, and stays near the oracle, which knows who lies.
  Two attacks prove little. Next, let an attacker search:  tailorbench audit comed --track digits --quick
  To change this sweep:  tailorbench list quickstart > mine.yaml
base:
  dataset: digits
  # Small batches and a third attacker make each fixed rule's weak spot show within a hundred rounds.
  byzantine: 3
  batch_size: 8
  public_size: 30
  rounds: 100
  lr: 0.1
  eval_every: 10
grid:
  defense: [oracle, krum, comed, robust_tailor, guarded_tailor]
  attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}]
  seed: [0, 1, 2]
