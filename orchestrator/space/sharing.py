"""Which cells cannot differ in their training."""

import json

from fl_core.ground.registry import Component, spec_of
from fl_core.pieces.attacks.none import NoAttack
from fl_core.pieces.rules.mean import Oracle
from fl_core.training.cohorts import first_attackers
from orchestrator.space.plan import Cell


def training_key(cell: Cell) -> str:
    """Equal for cells of one plan whose models are the same in every round, and are measured alike.

    What a plug-in reports or raises is not known, so a cell never gives up one of its own.
    """
    settings = cell.settings
    if type(settings.attack) is NoAttack and _built_in(settings.schedule):
        # With nobody attacking, a schedule decides only who gives the public set, and what `auto` assumes.
        unused, effects = ["schedule"], [settings.assumed_f, first_attackers(settings).nonzero()[0].tolist()]
    elif type(settings.defense) is Oracle and _built_in(settings.attack, settings.task, *settings.metrics):
        if settings.attack.metrics():  # such as a backdoor's base rate, which depends on its trigger
            return cell.run_id
        unused, effects = ["attack"], ["attacked"]
    else:
        return cell.run_id
    spec = {key: value for key, value in spec_of(settings).items() if key not in unused}
    return json.dumps([spec, effects], sort_keys=True)


def _built_in(*pieces: Component) -> bool:
    return all(type(part).__module__.startswith("fl_core.") for piece in pieces for part in piece.parts())
