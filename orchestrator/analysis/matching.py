"""From a name or a value as a user types it to the labels that results hold."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from fl_core.ground.errors import InputError, unknown

_SYNONYMS = {"yes": "true", "on": "true", "no": "false", "off": "false", "null": "none"}
_KEYS = {"defence": "defense", "f": "byzantine", "n": "clients", "μ": "mu"}


def squeezed(name: object) -> str:
    """`Multi-Krum`, `multi_krum` and `MultiKrum` are one name."""
    return re.sub(r"[\s_-]", "", str(name)).casefold()


def find_setting(typed: str, settings: Collection[str]) -> str:
    wanted = _KEYS.get(squeezed(typed), squeezed(typed))
    for key in settings:
        if squeezed(key) == wanted:
            return key
    piece, dot, option = typed.partition(".")
    if dot and piece in settings:
        raise InputError(f"{typed} is part of {piece} here: use {piece}, whose values read name({option}=...)")
    raise unknown("setting", typed, settings)


def matching_labels(value: object, labels: Iterable[str]) -> list[str]:
    """The labels that `value` means: itself, else its other spellings, else that name with any options."""
    text, known = as_label(value), list(dict.fromkeys(labels))
    if text in known:
        return [text]
    meaning = _meaning(text)
    return [label for label in known if _meaning(label) == meaning] or [
        label for label in known if _meaning(label.partition("(")[0]) == meaning
    ]


def as_label(value: object) -> str:
    if isinstance(value, Mapping):
        options = ", ".join(f"{key}={as_label(option)}" for key, option in value.items() if key != "name")
        return f"{value.get('name', '')}({options})" if options else str(value.get("name", ""))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_label, value))}]"
    return str(value)


def number(label: str) -> Decimal | None:
    """A decimal, because a float would make two large seeds equal."""
    with suppress(InvalidOperation):
        if (value := Decimal(label)).is_finite():
            return value
    return None


def _meaning(text: str) -> Hashable:
    text = text.strip()
    if (value := number(text)) is not None:
        return value
    if text.startswith("[") and text.endswith("]"):
        return tuple(map(_meaning, _members(text[1:-1])))
    if call := re.fullmatch(r"([^(]*)\((.*)\)", text):
        pairs = (member.partition("=") for member in _members(call[2]))
        return squeezed(call[1]), frozenset((squeezed(key), _meaning(option)) for key, _, option in pairs)
    return _SYNONYMS.get(squeezed(text), squeezed(text))


def _members(text: str) -> Iterator[str]:
    """Split at the commas outside brackets."""
    depth = start = 0
    for position, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            yield text[start:position]
            start = position + 1
    yield text[start:]
