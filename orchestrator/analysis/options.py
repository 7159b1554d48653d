"""A piece's option, such as `attack.epsilon`, as a setting of its own."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from orchestrator.analysis.cells import CellResult, name_methods
from orchestrator.store.values import Label, Piece, options_of, value_of

NO_SUCH_OPTION = "n/a"


def option_keys(cells: Iterable[CellResult]) -> list[str]:
    pieces = {(key, label) for cell in cells for key, label in cell.settings.items()}
    return sorted({f"{key}.{path}" for key, label in pieces for path in options_of(value_of(label))})


def option_labels(cells: Iterable[CellResult], key: str) -> list[str]:
    setting, _, path = key.partition(".")

    @cache
    def option(label: str) -> str:
        options = options_of(value_of(label))
        return Label.of(options[path]) if path in options else NO_SUCH_OPTION

    return [option(cell.settings[setting]) for cell in cells]


def with_options(cells: list[CellResult], keys: Iterable[str]) -> list[CellResult]:
    """Copies in which these options are settings, and no longer show in their pieces' labels."""
    # The deepest first, so that `attack.rule` is read without the `attack.rule.p` that has been taken out of it.
    if not (options := sorted((key for key in keys if "." in key), key=len, reverse=True)):
        return cells
    cells = [replace(cell, settings=dict(cell.settings)) for cell in cells]
    for key in options:
        setting, _, path = key.partition(".")
        rest = {label: _without(label, path) for label in {cell.settings[setting] for cell in cells}}
        for cell, option in zip(cells, option_labels(cells, key), strict=True):
            cell.settings |= {key: option, setting: rest[cell.settings[setting]]}
    name_methods(cells)
    return cells


def _without(label: str, path: str) -> str:
    piece = value_of(label)
    return Label.of(rest) if isinstance(piece, Piece) and (rest := piece.without(path)) != piece else label
