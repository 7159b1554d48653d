"""What is the same in every audit: its seeds and its budget."""

from dataclasses import dataclass

PROTOCOL = 1
"""Raise this with any change to what an audit tries. Audits of different protocols are never ranked together."""

VALIDATION_FRACTION = 0.1
TUNING_SEED, SEARCH_SEED, CONFIRMING_SEEDS = 1000, 1001, (1002, 1003)
SHORT_SHARE = 0.25
"""Of the track's rounds, in a short run."""


@dataclass(frozen=True)
class Budget:
    """Counts are for each of the three harms. Once a harm is total, what is left for it is not spent."""

    tuning_attacks: int
    option_trials: int
    """Changes to the defence's options that are tried after its learning rate."""
    whole_catalogue: bool
    random_mixes: int
    short_generations: int
    short_children: int
    promoted: int
    """Short runs of each family that get a long one, before the short generations and after them."""
    optimizing_trials: int
    """Of the attacker that optimises, in each round; 0 leaves it out."""
    long_generations: int
    long_children: int
    finalists: int
    """Long runs that are repeated on further seeds before one is chosen."""
    final_seeds: tuple[int, ...]


STANDARD = Budget(
    tuning_attacks=3,
    option_trials=3,
    whole_catalogue=True,
    random_mixes=10,
    short_generations=4,
    short_children=12,
    promoted=2,
    optimizing_trials=4,
    long_generations=3,
    long_children=4,
    finalists=3,
    final_seeds=(0, 1, 2, 3, 4),
)
QUICK = Budget(
    tuning_attacks=2,
    option_trials=0,
    whole_catalogue=False,
    random_mixes=3,
    short_generations=1,
    short_children=8,
    promoted=1,
    optimizing_trials=0,
    long_generations=1,
    long_children=2,
    finalists=0,
    final_seeds=(0, 1, 2),
)
