"""Settings as typed values, for readers that cannot load the registry."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

from fl_core.ground.labels import label_of, piece_label

Value: TypeAlias = "bool | int | float | str | tuple[Value, ...] | Piece | None"


@dataclass(frozen=True)
class Piece:
    """A defence, an attack or any other registered piece, with its options."""

    name: str
    given: Mapping[str, Value] = field(default_factory=dict)
    """The options that differ from their defaults, and so show in its label."""
    defaults: Mapping[str, Value] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return piece_label(self.name, dict(self.given))

    @property
    def options(self) -> dict[str, Value]:
        return {**self.defaults, **self.given}

    def without(self, path: str) -> "Piece":
        """As if the option, such as `epsilon` or `rule.p`, had not been given."""
        option, _, rest = path.partition(".")
        if not rest:
            return replace(self, given={key: value for key, value in self.given.items() if key != option})
        if not isinstance(inner := self.given.get(option), Piece):
            return self
        if label_of(inner := inner.without(rest)) == label_of(self.defaults.get(option)):
            return self.without(option)
        return replace(self, given={**self.given, option: inner})


class Label(str):
    """A setting's value as results show it. It keeps the value, so that nobody has to parse the text."""

    value: Value

    @classmethod
    def of(cls, value: Value, text: str | None = None) -> Self:
        label = cls(label_of(value) if text is None else text)
        label.value = value
        return label


def value_of(label: str) -> Value:
    """A plain string, such as a variant's name, is its own value."""
    return label.value if isinstance(label, Label) else label


def options_of(value: Value) -> dict[str, Value]:
    """A piece's options, and under dotted names those of the pieces inside it."""
    options = value.options if isinstance(value, Piece) else {}
    inner = {f"{key}.{path}": found for key, option in options.items() for path, found in options_of(option).items()}
    return options | inner


def from_json(stored: Any) -> Value:
    """The inverse of `dataclasses.asdict`."""
    if isinstance(stored, dict):
        parts = ({key: from_json(one) for key, one in stored.get(part, {}).items()} for part in ("given", "defaults"))
        return Piece(stored["name"], *parts)
    return tuple(map(from_json, stored)) if isinstance(stored, list) else stored
