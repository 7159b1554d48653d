"""A round's rows by role, wherever the seed has put the attackers."""

from tests.trials import rounds_of


def honest_rows(played):
    return played.received.rows[~played.cohort.byzantine]


def sent_rows(played):
    return played.received.rows[played.cohort.byzantine]


def first_round(attack, **settings):
    (played,) = rounds_of(1, attack=attack, **settings)
    return honest_rows(played), sent_rows(played), played.context.probe
