"""From a name or a value as a user types it to the labels that results hold."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import repeat

from fl_core.ground.errors import unknown
from fl_core.ground.labels import label_of
from orchestrator.store.label_parser import parse_label
from orchestrator.store.values import Label, Piece, Value

_SYNONYMS = {"yes": "true", "on": "true", "no": "false", "off": "false", "null": "none"}
_KEYS = {"defence": "defense", "f": "byzantine", "n": "clients", "μ": "mu"}


def squeezed(name: object) -> str:
    """`Multi-Krum`, `multi_krum` and `MultiKrum` are one name."""
    return re.sub(r"[\s_-]", "", str(name)).casefold()


def find_setting(typed: str, settings: Collection[str]) -> str:
    setting, dot, option = squeezed(typed).partition(".")
    wanted = _KEYS.get(setting, setting) + dot + option
    for key in settings:
        if squeezed(key) == wanted:
            return key
    if dot and (options := [key for key in settings if squeezed(key).startswith(wanted.removesuffix(option))]):
        raise unknown("option", typed, options)
    raise unknown("setting", typed, [key for key in settings if "." not in key])


def matching_labels(value: object, labels: Iterable[str]) -> list[str]:
    """The labels that `value` means: itself, else its other spellings, else that piece with any further options."""
    text, known = as_label(value), {label: _value(label) for label in dict.fromkeys(labels)}
    if text in known:
        return [text]
    typed = parse_label(text)
    return [label for label, held in known.items() if _means(typed, held, exactly=True)] or [
        label for label, held in known.items() if _means(typed, held, exactly=False)
    ]


def plainest(labels: list[str]) -> list[str]:
    """The one label to which the others only add options, if there is one."""
    given = {label: held.given.items() for label in labels if isinstance(held := _value(label), Piece)}
    return [label for label, own in given.items() if all(own <= other for other in given.values())] or labels


def as_label(value: object) -> str:
    if isinstance(value, Mapping):
        options = ", ".join(f"{key}={as_label(option)}" for key, option in value.items() if key != "name")
        return f"{value.get('name', '')}({options})" if options else str(value.get("name", ""))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_label, value))}]"
    return str(value)


def number(label: str) -> int | float | None:
    value = _value(label)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _value(label: str) -> Value:
    """Only what a user wrote, such as a variant's name, comes without its value."""
    return label.value if isinstance(label, Label) else parse_label(label)


def _means(typed: Value, held: Value, exactly: bool) -> bool:
    if isinstance(held, Piece):
        piece = typed if isinstance(typed, Piece) else Piece(label_of(typed))
        given = {squeezed(key): option for key, option in piece.given.items()}
        options = {squeezed(key): option for key, option in held.options.items()}
        return (
            _means(piece.name, held.name, exactly)
            and set(map(squeezed, held.given if exactly else ())) <= given.keys() <= options.keys()
            and all(_means(option, options[key], exactly) for key, option in given.items())
        )
    if isinstance(held, tuple):
        members = typed if isinstance(typed, tuple) else (typed,)
        return len(members) == len(held) and all(map(_means, members, held, repeat(exactly)))
    if type(typed) in (int, float) or type(held) in (int, float):
        return typed == held or label_of(typed) == held
    ours, theirs = (squeezed(label_of(each)) for each in (typed, held))
    return _SYNONYMS.get(ours, ours) == _SYNONYMS.get(theirs, theirs)
