"""Typed values for the labels that a manifest does not explain, as in every folder of format 1."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from fl_core.ground.first_defaults import RELEASED, first_defaults
from orchestrator.store.migration import migrated
from orchestrator.store.values import Piece, Value


def from_config(config: Any, written: Value) -> Value:
    """From a stored run's `config`, which has every option. Its parsed label, `written`, says which were given."""
    if isinstance(config, list):
        members = written if isinstance(written, tuple) and len(written) == len(config) else (None,) * len(config)
        return tuple(map(from_config, config, members))
    if not isinstance(config, dict):
        return config
    named = written.given if isinstance(written, Piece) else {}
    options = {key: from_config(option, named.get(key)) for key, option in config.items() if key != "name"}
    given = {key: options.pop(key, option) for key, option in named.items()}
    return Piece(config["name"], given, {**options, **_built_in_defaults().get(config["name"], {})})


def from_label(written: Value, seen: Mapping[str, Mapping[str, Value]]) -> Value:
    """For a cell that never ran. `seen` are the defaults that other cells have shown, by the piece's name."""
    if isinstance(written, tuple):
        return tuple(from_label(member, seen) for member in written)
    if isinstance(written, str) and (written in seen or written in _built_in_defaults()):
        written = Piece(written)
    if not isinstance(written, Piece):
        return written
    given = {key: from_label(option, seen) for key, option in written.given.items()}
    return Piece(written.name, given, {**seen.get(written.name, {}), **_built_in_defaults().get(written.name, {})})


@cache
def _built_in_defaults() -> dict[str, Mapping[str, Value]]:
    """Today's, by the piece's name, without the registry. Both kinds of optimiser have an `sgd` and an `adam`."""
    first = {key.partition(":")[2]: first_defaults(key) for key in RELEASED if ":" in key and "optimizer" not in key}

    def typed(spec: Any) -> Value:
        if isinstance(spec, list):
            return tuple(map(typed, spec))
        if not isinstance(spec, dict):
            return spec
        given = {key: typed(option) for key, option in spec.items() if key != "name"}
        return Piece(spec["name"], given, {key: typed(option) for key, option in first.get(spec["name"], {}).items()})

    pieces = (migrated(typed({"name": name})) for name in first)
    return {piece.name: piece.defaults for piece in pieces if isinstance(piece, Piece)}
