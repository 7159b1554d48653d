"""The settings, pieces and shipped spaces, described from the code that defines them."""

import inspect
from dataclasses import dataclass
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from fl_core.options import Options, allowed_range, alternatives
from fl_core.registry import catalogue, label_of
from orchestrator.space.space import load_space, shipped_spaces

KINDS = ("defense", "pre", "attack", "schedule", "dataset", "partition", "model", "lr_schedule")


@dataclass(frozen=True)
class Option:
    name: str
    default: str
    allowed: str
    meaning: str


@dataclass(frozen=True)
class Entry:
    name: str
    text: str
    options: list[Option]

    @property
    def summary(self) -> str:
        return " ".join(self.text.split("\n\n")[0].split())


def options_of(owner: type[Options]) -> list[Option]:
    return [_option(name, field) for name, field in owner.model_fields.items()]


def pieces(kind: str) -> list[Entry]:
    entries = catalogue().get(kind, {}).items()
    return [Entry(name, inspect.cleandoc(piece.__doc__ or ""), options_of(piece)) for name, piece in entries]


def spaces() -> list[Entry]:
    return [Entry(name, load_space(path).sections.description, []) for name, path in shipped_spaces().items()]


def _option(name: str, field: FieldInfo) -> Option:
    words = [word for kind in alternatives(field.annotation) if get_origin(kind) is Literal for word in get_args(kind)]
    default = "required" if field.is_required() else label_of(field.get_default(call_default_factory=True))
    return Option(name, default, allowed_range(field) or ", ".join(words), field.description or "")
