"""The product of a space's axes, as validated settings."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from fl_core.errors import InputError, unknown
from fl_core.registry import Component, spec_of, split_spec
from fl_core.settings import Settings
from orchestrator.space.space import Space

MAX_CELLS = 1_000_000

_DEFAULTS = Settings()
_PIECES = {key for key, value in _DEFAULTS if isinstance(value, Component)} | {"public_dataset"}


@dataclass(frozen=True, slots=True)
class Point:
    settings: Settings
    variant: str | None
    variant_keys: tuple[str, ...]


def expand(space: Space) -> Iterator[Point]:
    grids = [_axes(space, grid) for grid in space.sections.grid or ({},)]
    count = sum(prod(map(len, axes.values())) for axes in grids)
    if count > MAX_CELLS:
        raise InputError(f"the grid has {count:,} cells, and the limit is {MAX_CELLS:,}: split the sweep")
    variants = _variants(grids)
    if "variant" in space.pinned and not variants:
        everything = [bundle for grid in space.sections.grid for bundle in _listed(grid.get("variant", []))]
        raise unknown("variant", space.pinned["variant"], (str(bundle.get("label")) for bundle in everything))
    variant_keys = tuple(sorted({key.partition(".")[0] for bundle in variants for key in bundle} - {"label"}))
    base = {key: value for key, value in space.sections.base.items() if not space.pins(key)}
    pinned = {key: value for key, value in space.pinned.items() if key != "variant"}
    pieces: dict[tuple[str, str], Any] = {}
    for axes in grids:
        for combination in product(*axes.values()):
            chosen = dict(zip(axes, combination, strict=True))
            bundle = dict(chosen.pop("variant", {}))
            label = str(bundle.pop("label")) if bundle else None
            settings = _parse(base | bundle | chosen | pinned, pieces)
            yield Point(settings, label, variant_keys if label else ())


def _axes(space: Space, grid: dict[str, Any]) -> dict[str, list[Any]]:
    axes = {}
    for key, values in grid.items():
        if not _listed(values) or values is None:
            raise InputError(f"grid: {key} has no values")
        if key == "variant":
            axes[key] = space.variants(values)
        elif not space.pins(key):
            axes[key] = _listed(values)
    for bundle in axes.get("variant", ()):
        if clash := bundle.keys() & axes.keys():
            raise InputError(f"grid: {', '.join(sorted(clash))} is both an axis and set by variant {bundle['label']!r}")
    return axes


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple | range) else [values]


def _variants(grids: list[dict[str, list[Any]]]) -> list[dict[str, Any]]:
    by_label: dict[str, dict[str, Any]] = {}
    for bundle in (bundle for axes in grids for bundle in axes.get("variant", ())):
        if by_label.setdefault(str(bundle["label"]), bundle) != bundle:
            raise InputError(f"variant: the label {bundle['label']!r} is used for two different bundles")
    return list(by_label.values())


def _parse(values: dict[str, Any], pieces: dict[tuple[str, str], Any]) -> Settings:
    """`pieces` remembers the parsed rules and attacks, which most cells share."""
    for dotted in [key for key in values if "." in key]:
        key, _, option = dotted.partition(".")
        if key not in _PIECES:
            raise InputError(f"{dotted}: {unknown('piece with options', key, _PIECES)}")
        written = values.get(key, getattr(_DEFAULTS, key))
        name, options = split_spec(spec_of(written))
        values[key] = {"name": name, **options, option: values.pop(dotted)}
    for key in _PIECES & values.keys():
        spelled = (key, repr(values[key]))
        if spelled not in pieces:
            pieces[spelled] = getattr(Settings.parse({key: values[key]}), key)
        values[key] = pieces[spelled]
    return Settings.parse(values)
