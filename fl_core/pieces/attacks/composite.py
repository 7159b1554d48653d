"""What attacks that hold other attacks have in common."""

from dataclasses import replace
from typing import Annotated

from fl_core.contracts.attack import Attack, View
from fl_core.contracts.defense import Defense
from fl_core.ground.registry import ByName
from fl_core.ground.state import State


class Composite(Attack):
    """It needs whatever one of its attacks needs."""

    attacks: tuple[Annotated[Attack, ByName], ...]

    @property
    def uses_own_updates(self) -> bool:
        return any(attack.uses_own_updates for attack in self.attacks)

    @property
    def knows_public_data(self) -> bool:
        return any(attack.knows_public_data for attack in self.attacks)

    @property
    def knows_public_classes(self) -> bool:
        return any(attack.knows_public_classes for attack in self.attacks)

    def overrides(self, *methods: str) -> bool:
        return any(attack.overrides(*methods) for attack in self.attacks)

    def check_target(self, defense: Defense, n: int, assumed_f: int) -> None:
        for attack in self.attacks:
            attack.check_target(defense, n, assumed_f)

    def metrics(self) -> tuple[str, ...]:
        return tuple(name for attack in self.attacks for name in attack.metrics())


def view_for(attack: Attack, state: State, view: View) -> View:
    """With its own memory, and nothing that only another attack may know."""
    return replace(
        view,
        state=state,
        public=view.public if attack.knows_public_data else None,
        public_classes=view.public_classes if attack.knows_public_classes else None,
    )
