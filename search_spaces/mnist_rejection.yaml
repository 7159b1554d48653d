name: mnist_rejection
description: Krum and Comed helped by ERR and LFR (Section 5, aggregators with auxiliary data).
base:
  dataset: mnist
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  defense:
    - oracle
    - mean
    - server_only
    - {name: err, rule: krum}
    - {name: err, rule: comed}
    - {name: lfr, rule: krum}
    - {name: lfr, rule: comed}
    - uniform_mix
    - robust_tailor
  attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}, {name: attack_tailor, pool: [krum, comed]}]
