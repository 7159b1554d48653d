"""Typed values for the labels that a manifest does not explain, as in every folder of format 1."""

import json
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from orchestrator.store.label_parser import parse_label
from orchestrator.store.values import Piece, Value


def from_config(config: Any, label: str) -> Value:
    """From a stored run's `config`, which has every option. The label says which of them were given."""
    if isinstance(config, list):
        return tuple(from_config(member, label) for member in config)
    if not isinstance(config, dict):
        return config
    options = {key: from_config(option, label) for key, option in config.items() if key != "name"}
    named = {key: option for key, option in options.items() if re.search(rf"(\(|, ){re.escape(key)}=", label)}
    released = _released_defaults(config["name"])
    given = {key: option for key, option in named.items() if key not in released or not _same(option, released[key])}
    return Piece(config["name"], given, {key: options[key] for key in options if key not in given} | released)


def from_label(label: str, seen: Mapping[str, Mapping[str, Value]]) -> Value:
    """For a cell that never ran. `seen` are the defaults that other cells have shown, by the piece's name."""
    return _with_defaults(parse_label(label), seen)


def _with_defaults(value: Value, seen: Mapping[str, Mapping[str, Value]]) -> Value:
    if isinstance(value, tuple):
        return tuple(_with_defaults(member, seen) for member in value)
    if isinstance(value, str) and (value in seen or value in _released_labels()):
        value = Piece(value)
    if not isinstance(value, Piece):
        return value
    given = {key: _with_defaults(option, seen) for key, option in value.given.items()}
    return Piece(value.name, given, {**seen.get(value.name, {}), **_released_defaults(value.name)})


def _same(one: Value, other: Value) -> bool:
    if isinstance(one, Piece) and isinstance(other, Piece):
        return one.name == other.name and all(_same(one.options.get(k), v) for k, v in other.options.items())
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return one == other


@cache
def _released_labels() -> dict[str, dict[str, str]]:
    """The default of each option of the pieces that were built in under format 1."""
    return dict(json.loads(files("orchestrator.store").joinpath("format_1_options.json").read_text("utf-8")))


@cache
def _released_defaults(name: str) -> dict[str, Value]:
    return {key: from_label(label, {}) for key, label in _released_labels().get(name, {}).items()}
