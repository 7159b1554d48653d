"""Attacks that are drawn from a list in each round."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from fl_core.contracts.attack import Attack, Forgery, View, forge
from fl_core.contracts.capabilities import alters_training
from fl_core.contracts.defense import Choice
from fl_core.contracts.poisoning import Preparation, RoundStart
from fl_core.ground.errors import InputError
from fl_core.ground.registry import ByName, register
from fl_core.ground.state import State, part, with_part
from fl_core.material.data.samples import Samples
from fl_core.pieces.attacks.composite import Composite, view_for
from fl_core.pieces.attacks.reverse import PAPER_ATTACKS
from fl_core.pieces.game.pool import labels


def draw_and_craft(attacks: Sequence[Attack], probabilities: np.ndarray, view: View) -> Forgery:
    """Only the drawn attack's memory advances, and it learns nothing that only another one may know."""
    drawn = int(view.rng.choice(len(attacks), p=probabilities))
    attack, name = attacks[drawn], attacks[drawn].label
    forgery = forge(attack, view_for(attack, part(name, view.state), view))
    choice = Choice(labels(tuple(attacks)), probabilities, drawn)
    return replace(forgery, state=with_part(name, forgery.state, view.state), choice=choice)


@register("stochastic")
class Stochastic(Composite):
    """An attack drawn uniformly from a list in each round (Xie et al., RobustTailor's StochasticAttack)."""

    attacks: tuple[Annotated[Attack, ByName], ...] = Field(
        default=PAPER_ATTACKS, min_length=1, description="the attacks to draw from"
    )

    @model_validator(mode="after")
    def _decided_after_the_clients_work(self) -> Self:
        for attack in self.attacks:
            if attack.harmless or alters_training(attack):
                raise InputError(f"attacks cannot hold {attack.name}: it acts before the round's attack is drawn")
        return self

    def check(self, n: int, f: int) -> None:
        for attack in self.attacks:
            attack.check(n, f)

    def check_attackers(self, attackers: int) -> None:
        for attack in self.attacks:
            attack.check_attackers(attackers)

    def prepare(self, start: RoundStart) -> Preparation:
        state = start.state
        for attack in self.attacks:
            if attack.overrides("prepare"):
                own = attack.prepare(replace(start, state=part(attack.label, state)))
                state = with_part(attack.label, own.state, state)
        return Preparation(state)

    def triggered_samples(self, samples: Samples, state: State) -> Mapping[str, Samples]:
        each = (attack.triggered_samples(samples, part(attack.label, state)) for attack in self.attacks)
        return {name: marked for found in each for name, marked in found.items()}

    def craft(self, view: View) -> Forgery:
        return draw_and_craft(self.attacks, np.full(len(self.attacks), 1 / len(self.attacks)), view)
