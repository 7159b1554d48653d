"""Labels that were stored under earlier defaults, as today's defaults make them.

A label leaves out the options at their defaults. So what was `centered_clipping` now reads
`centered_clipping(radius=100)`, and no table can take it for a run of today's `centered_clipping`.
"""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache

from fl_core.ground.labels import label_of
from orchestrator.store.label_parser import parse_label
from orchestrator.store.values import Piece, Value

RELABELLED_IN = 3
"""The format in which the defaults below changed."""

CHANGED_SETTINGS = {"public_donors": "all"}
_CHANGED_OPTIONS = {
    "a3fl": {"trigger": ("learned(bound=2, momentum=0, size=5)", "learned")},
    "agr_tailored": {"direction": ("std", "unit")},
    "alie": {"z": ("none", "auto")},
    "attack_tailor": {"pool": ("[krum, comed]", "actual")},
    "autobant": {"epochs": ("5", "auto"), "start": ("uniform", "previous")},
    "byzmean": {"z": ("0.5", "-1.5")},
    "centered_clipping": {"radius": ("100", "auto")},
    "clip": {"radius": ("2", "auto")},
    "fang": {"against": ("krum", "actual")},
    "feature": {"features": ("none", "auto"), "value": ("none", "auto")},
    "fldetector": {"start": ("50", "auto"), "drops": ("any", "minority")},
    "gaa": {"bound": ("none", "10")},
    "gaussian": {"mean": ("0.01", "0"), "std": ("0.0001", "auto")},
    "known_public": {"victim": ("0", "all")},
    "learned": {"size": ("5", "none"), "bound": ("2", "none"), "momentum": ("0", "0.9")},
    "min_max": {"direction": ("std", "unit")},
    "min_sum": {"direction": ("std", "unit")},
    "monna": {"pivot": ("0", "auto")},
    "pretense": {"slots": ("last", "random")},
    "randomized": {"slots": ("last", "random")},
    "rlr": {"threshold": ("none", "auto")},
    "rop": {"z": ("1", "auto")},
    "simbant": {"temperature": ("0.05", "auto")},
    "sparse": {"z": ("none", "auto"), "masked_z": ("1.5", "auto")},
    "static": {"slots": ("last", "random")},
    "weak_dp": {"radius": ("5", "auto"), "noise": ("0.025", "auto")},
    "window": {"slots": ("last", "random")},
    "zeno": {"rho": ("0.0005", "auto")},
}
"""By piece and option: the earlier default and the present one."""

_WORDS = ("against", "family", "path", "source")
"""Options whose value may look like the name of a piece, and is none."""
_PIECES = ("attack", "dataset", "defense", "model", "partition", "schedule", "client_optimizer", "server_optimizer")


def migrated(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(migrated, value))
    if isinstance(value, str) and value in _CHANGED_OPTIONS:
        value = Piece(value)
    if not isinstance(value, Piece):
        return value
    given, defaults = _migrated_options(value.given), _migrated_options(value.defaults)
    for option, (earlier, present) in _CHANGED_OPTIONS.get(value.name, {}).items():
        defaults[option] = parse_label(present)
        if label_of(given.setdefault(option, parse_label(earlier))) == present:
            del given[option]
    return Piece(value.name, given, defaults)


@lru_cache(maxsize=4096)
def migrated_label(label: str) -> str:
    value = parse_label(label)
    changed = label_of(migrated(value))
    return label if changed == label_of(value) else changed


def migrated_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """A cell's labels, which leave out the settings at their defaults."""
    earlier = {"schedule": "static", "public_donors": "honest"}
    if "clients_per_round" in labels:
        earlier["assumed_byzantine"] = "none"
    spelled = {key: migrated_label(label) if key in _PIECES else label for key, label in {**earlier, **labels}.items()}
    return {key: label for key, label in sorted(spelled.items()) if (key, label) != ("schedule", "static")}


RELABELLED_COLUMNS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(("attack", "dataset", "defense", "model", "action"), migrated_label),
    "labels": lambda text: json.dumps(migrated_labels(json.loads(text))),
}


def _migrated_options(options: Mapping[str, Value]) -> dict[str, Value]:
    return {key: value if key in _WORDS else migrated(value) for key, value in options.items()}
