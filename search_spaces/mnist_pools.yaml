name: mnist_pools
description: Larger pools, up to the pool of 64 (Figure 9).
base:
  dataset: mnist
  rounds: 15000
  eval_every: 100
  # The reference results were made with these roles. By default a defence cannot tell who attacks.
  schedule.slots: last
  public_donors: honest
grid:
  variant:
    - {label: oracle, defense: oracle}
    - {label: mean, defense: mean}
    - {label: server_only, defense: server_only}
    - {label: uniform_mix of 2, defense: uniform_mix}
    - {label: robust_tailor of 2, defense: robust_tailor}
    - label: uniform_mix of 5
      defense:
        name: uniform_mix
        # The honest updates' spread here. Its authors' radius of 100 lets ε = 100 through, which ruins the whole pool.
        pool: &five [krum, comed, trimmed_mean, geomed, {name: centered_clipping, radius: 1.5}]
    - label: robust_tailor of 5
      defense: {name: robust_tailor, pool: *five}
    - label: uniform_mix of 64
      defense: {name: uniform_mix, pool: paper64}
    - label: robust_tailor of 64
      defense: {name: robust_tailor, pool: paper64}
  attack: [{name: reverse, epsilon: 0.5}, {name: reverse, epsilon: 100}]
