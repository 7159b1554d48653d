"""What is the same in every audit: its seeds and its budget."""

from dataclasses import dataclass

VALIDATION_FRACTION = 0.1
TUNING_SEED, SEARCH_SEED = 1000, 1001
HEAT_SEEDS = ((1002, 1003), (1004, 1005), (1006, 1007))
"""The further seeds of each heat among the finalists."""
TIE_SEEDS = tuple(range(1008, 1016))
"""For leaders that work on some seeds and fail on others."""
CHECK_SEEDS = (TUNING_SEED, *HEAT_SEEDS[0])
"""On which a track must show that it can tell something."""
SHORT_SHARE = 0.25
"""Of the training, at its end, in which a short attack plays."""
WIDE_MARGIN = 0.1
"""A worst case whose 95% interval reaches further than this from its mean is measured on further seeds."""


@dataclass(frozen=True)
class Budget:
    """Counts are for each of the three harms, but children are shared among those that are not yet total."""

    protocol: int = 4
    """Raise this with any change to what the audit tries. Audits of different protocols are never ranked together."""
    tuning_attacks: int = 3
    tuning_seeds: int = 2
    """For each of those attacks, where settings score closely."""
    option_trials: int = 6
    """Changes to the defence's options that are tried after its learning rate."""
    whole_catalogue: bool = True
    """It also asks for all of our own openings, and gives every past winner the whole run."""
    random_mixes: int = 6
    short_generations: int = 3
    short_children: int = 16
    promoted: int = 2
    """Short attacks of each family that then get the whole run."""
    long_generations: int = 2
    further_generations: int = 2
    """While the last one gained notably."""
    long_children: int = 6
    strikes: int = 3
    """Tried after each of the best preparations, in each generation."""
    strike_trials: int = 50
    """Of the gradient attacker in the last round. The best strikes get three times as many."""
    strength_children: int = 8
    """Other strengths of an added attack, in each of three generations."""
    finalists: int = 4
    """Attacks, or preparations with their best strikes, that are repeated on further seeds in each heat."""
    heats: int = 3
    """With one only, an erratic leader gets no further seeds either."""
    final_seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    further_seeds: tuple[int, ...] = tuple(range(5, 15))
    """Added to the final seeds, as many at a time, while those leave a wide margin."""
    simplified_harms: int = 3
    """For so many harms, the winner's terms are dropped one by one to see which of them matter."""


STANDARD = Budget()
QUICK = Budget(
    protocol=4,
    tuning_attacks=2,
    tuning_seeds=1,
    option_trials=0,
    whole_catalogue=False,
    random_mixes=0,
    short_generations=1,
    short_children=6,
    promoted=1,
    long_generations=1,
    further_generations=0,
    long_children=2,
    strikes=2,
    strike_trials=30,
    strength_children=4,
    finalists=2,
    heats=1,
    final_seeds=(0, 1, 2),
    further_seeds=(),
    simplified_harms=1,
)
