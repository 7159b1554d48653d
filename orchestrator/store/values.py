"""Settings as typed values, for readers that cannot load the registry."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

Value: TypeAlias = "bool | int | float | str | tuple[Value, ...] | Piece | None"


@dataclass(frozen=True)
class Piece:
    """A defence, an attack or any other registered piece, with its options."""

    name: str
    given: Mapping[str, Value] = field(default_factory=dict)
    """The options that differ from their defaults, and so show in its label."""
    defaults: Mapping[str, Value] = field(default_factory=dict)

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
        if label_text(inner := inner.without(rest)) == label_text(self.defaults.get(option)):
            return self.without(option)
        return replace(self, given={**self.given, option: inner})


class Label(str):
    """A setting's value as results show it. It keeps the value, so that nobody has to parse the text."""

    value: Value

    @classmethod
    def of(cls, value: Value, text: str | None = None) -> Self:
        label = cls(label_text(value) if text is None else text)
        label.value = value
        return label


def value_of(label: str) -> Value:
    """A plain string, such as a variant's name, is its own value."""
    return label.value if isinstance(label, Label) else label


def label_text(value: Value) -> str:
    """The same text as `fl_core`'s `label_of` gives for the real value."""
    if isinstance(value, Piece):
        options = ", ".join(f"{key}={label_text(option)}" for key, option in sorted(value.given.items()))
        return f"{value.name}({options})" if options else value.name
    if isinstance(value, tuple):
        return f"[{', '.join(map(label_text, value))}]"
    if isinstance(value, float):
        return repr(value + 0.0).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) or value is None else str(value)


def options_of(value: Value) -> dict[str, Value]:
    """A piece's options, and under dotted names those of the pieces inside it."""
    options = value.options if isinstance(value, Piece) else {}
    inner = {f"{key}.{path}": found for key, option in options.items() for path, found in options_of(option).items()}
    return options | inner


def to_json(value: Value) -> Any:
    if isinstance(value, Piece):
        parts = {"given": value.given, "defaults": value.defaults}
        written = {part: {key: to_json(one) for key, one in options.items()} for part, options in parts.items()}
        return {"name": value.name} | {part: options for part, options in written.items() if options}
    return list(map(to_json, value)) if isinstance(value, tuple) else value


def from_json(stored: Any) -> Value:
    if isinstance(stored, dict):
        parts = ({key: from_json(one) for key, one in stored.get(part, {}).items()} for part in ("given", "defaults"))
        return Piece(stored["name"], *parts)
    return tuple(map(from_json, stored)) if isinstance(stored, list) else stored
