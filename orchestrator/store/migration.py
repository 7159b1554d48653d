"""Labels that were stored under earlier defaults, as today's defaults make them.

A label leaves out the options at their defaults. So what was `centered_clipping` now reads
`centered_clipping(radius=100)`, and no table can take it for a run of today's `centered_clipping`.
"""

import json
from collections.abc import Mapping
from functools import lru_cache

from orchestrator.store.label_parser import parse_label
from orchestrator.store.values import Piece, Value, label_text

RELABELLED_IN = 3
"""The format in which the defaults below changed."""

CHANGED_SETTINGS = {"public_donors": "all"}
_CHANGED_OPTIONS = {
    # CHANGED
    "static": {"slots": ("last", "random")},
    "pretense": {"slots": ("last", "random")},
    "window": {"slots": ("last", "random")},
    "randomized": {"slots": ("last", "random")},
    # END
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
        if label_text(given.setdefault(option, parse_label(earlier))) == present:
            del given[option]
    return Piece(value.name, given, defaults)


@lru_cache(maxsize=4096)
def migrated_label(label: str) -> str:
    value = parse_label(label)
    changed = label_text(migrated(value))
    return label if changed == label_text(value) else changed


def migrated_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """A cell's labels, which leave out the settings at their defaults."""
    earlier = {"schedule": "static", "public_donors": "honest"}
    if "clients_per_round" in labels:
        earlier["assumed_byzantine"] = "none"
    spelled = {key: migrated_label(label) if key in _PIECES else label for key, label in (earlier | labels).items()}
    return {key: label for key, label in sorted(spelled.items()) if (key, label) != ("schedule", "static")}


RELABELLED_COLUMNS = {
    **dict.fromkeys(("attack", "dataset", "defense", "model", "action"), migrated_label),
    "labels": lambda text: json.dumps(migrated_labels(json.loads(text))),
}


def _migrated_options(options: Mapping[str, Value]) -> dict[str, Value]:
    return {key: value if key in _WORDS else migrated(value) for key, value in options.items()}
