"""Wrong results that only some combinations of settings had. Those cells get new run ids, and no others do.

A piece's `revision` would outdate every run of that piece. Pieces that came after a correction never had the
fault, so the lists here stay as they are. What a plug-in reads is not known, so it counts wherever it could matter.
"""

from fl_core.contracts.defense import Defense, Rule
from fl_core.ground.errors import InputError
from fl_core.ground.registry import Component
from fl_core.material.data.base import Dataset, DataSource, Files
from fl_core.material.data.file_source import FileSource
from fl_core.material.files import blaming
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor
from fl_core.pieces.schedules.roles import Static
from fl_core.settings.trial import Settings


def corrections(settings: Settings) -> list[str]:
    applies = {"true_step": _true_step, "attackers_data": _attackers_data, "donors": _donors, "senders": _senders}
    return [name for name, test in applies.items() if test(settings)]


def data_corrections(source: DataSource, files: Files) -> list[str]:
    """Those that depend on what a file holds, be it the data set's or the public set's."""
    try:
        with blaming(source.name):
            return source.corrections(files) if isinstance(source, FileSource) else []
    except InputError:  # Loading reports what is wrong with the file.
        return []


def loaded_corrections(settings: Settings, data: Dataset) -> list[str]:
    """Those that loading finds."""
    triggers = [part.trigger for part in settings.attack.parts() if isinstance(part, Backdoor)]
    applies = {
        # Scaling, categories and vocabularies were fitted on the validation rows too.
        "validation": data.refit and settings.validation_fraction,
        # The automatic trigger set features to a value outside their own range.
        "feature_trigger": len(data.shape) == 1 and not data.tokens and "auto" in triggers,
    }
    return sorted(data.corrections | {name for name, holds in applies.items() if holds})


def _true_step(settings: Settings) -> bool:
    """`Probe.after` left out the server's momentum and weight decay."""
    return bool(settings.server_momentum or settings.weight_decay) and any(
        part.name in ("zeno", "err", "lfr", "guided_tailor") or (_is_plug_in(part) and _may_probe(part))
        for part in (*settings.defense.parts(), *settings.attack.parts())
    )


def _attackers_data(settings: Settings) -> bool:
    """The adversary had the samples of the last f clients, whichever clients it held."""
    if isinstance(settings.schedule, Static) and settings.schedule.slots == "last":
        return False
    parts, defense = list(settings.attack.parts()), settings.defense
    copies_defense = any(part.name == "tuned" or getattr(part, "pool", None) == "actual" for part in parts)
    return (copies_defense and defense.needs_public_data) or any(
        part.name in ("missing_classes", "known_public")
        or getattr(part, "uses_public_data", False)
        or _is_plug_in(part)
        for part in parts
    )


def _donors(settings: Settings) -> bool:
    """The first n − f clients gave the public set, also where the attackers sat among them."""
    scattered = isinstance(settings.schedule, Static) and settings.schedule.slots == "random" and settings.byzantine > 0
    attack = settings.attack
    used = settings.defense.needs_public_data or attack.knows_public_data or attack.knows_public_classes
    return scattered and used and settings.public_dataset is None and settings.public_donors != "all"


def _senders(settings: Settings) -> bool:
    """A rule inside `err` or `lfr`, after `bucketing`, or in a game under sampling, was told the wrong senders."""
    parts = [*settings.defense.parts(), *settings.attack.parts()]
    hiding = {"err", "lfr", "bucketing", *(("robust_tailor", "attack_tailor") if settings.clients_per_round else ())}
    return any(isinstance(part, Rule) and _is_plug_in(part) for part in parts) and any(
        part.name in hiding for part in parts
    )


def _is_plug_in(piece: Component) -> bool:
    return not type(piece).__module__.startswith("fl_core.")


def _may_probe(piece: Component) -> bool:
    return piece.uses_public_data if isinstance(piece, Defense) else piece.kind == "attack"
