"""Attacks that are drawn from a list in each round."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from fl_core.contracts.attack import Attack, Forgery, View
from fl_core.contracts.defense import Choice, Defense
from fl_core.contracts.poisoning import Preparation, RoundStart
from fl_core.ground.errors import InputError
from fl_core.ground.registry import ByName, register
from fl_core.ground.state import part, with_part
from fl_core.pieces.attacks.reverse import PAPER_ATTACKS
from fl_core.pieces.game.pool import labels


def draw_and_craft(attacks: Sequence[Attack], probabilities: np.ndarray, view: View) -> Forgery:
    """Only the drawn attack's memory advances, and it learns nothing that only another one may know."""
    drawn = int(view.rng.choice(len(attacks), p=probabilities))
    attack, name = attacks[drawn], attacks[drawn].label
    own_view = replace(
        view,
        state=part(name, view.state),
        public=view.public if attack.knows_public_data else None,
        public_classes=view.public_classes if attack.knows_public_classes else None,
    )
    forgery = attack.apply(own_view)
    choice = Choice(labels(tuple(attacks)), probabilities, drawn)
    return replace(forgery, state=with_part(name, forgery.state, view.state), choice=choice)


@register("stochastic")
class Stochastic(Attack):
    """An attack drawn uniformly from a list in each round (Xie et al., RobustTailor's StochasticAttack)."""

    attacks: tuple[Annotated[Attack, ByName], ...] = Field(
        default=PAPER_ATTACKS, min_length=1, description="the attacks to draw from"
    )

    @model_validator(mode="after")
    def _decided_after_the_clients_work(self) -> Self:
        for attack in self.attacks:
            if attack.harmless or attack.alters_training:
                raise InputError(f"attacks cannot hold {attack.name}: it acts before the round's attack is drawn")
        return self

    @property
    def uses_own_updates(self) -> bool:
        return any(attack.uses_own_updates for attack in self.attacks)

    @property
    def knows_public_data(self) -> bool:
        return any(attack.knows_public_data for attack in self.attacks)

    @property
    def knows_public_classes(self) -> bool:
        return any(attack.knows_public_classes for attack in self.attacks)

    def check(self, n: int, f: int) -> None:
        for attack in self.attacks:
            attack.check(n, f)

    def check_target(self, defense: Defense, n: int, assumed_f: int) -> None:
        for attack in self.attacks:
            attack.check_target(defense, n, assumed_f)

    def prepare(self, start: RoundStart) -> Preparation:
        state = start.state
        for attack in self.attacks:
            if attack.prepares:
                own = attack.prepare(replace(start, state=part(attack.label, state)))
                state = with_part(attack.label, own.state, state)
        return Preparation(state)

    @property
    def prepares(self) -> bool:
        return any(attack.prepares for attack in self.attacks)

    def metrics(self) -> tuple[str, ...]:
        return tuple(name for attack in self.attacks for name in attack.metrics())

    def craft(self, view: View) -> Forgery:
        return draw_and_craft(self.attacks, np.full(len(self.attacks), 1 / len(self.attacks)), view)
