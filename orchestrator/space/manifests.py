"""Writing a folder's manifest: what a plan puts in it, and what it keeps of the one before."""

import json
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

from fl_core.ground.labels import label_of
from fl_core.ground.options import defaults_of
from fl_core.ground.registry import Component
from fl_core.settings import Settings
from orchestrator.space.identity import refreshed, run_id
from orchestrator.space.plan import Cell
from orchestrator.space.space import Space
from orchestrator.store.folder import Folder
from orchestrator.store.manifest import CORRECTION, DamagedManifest, Manifest, PlannedCell
from orchestrator.store.table_files import Damage
from orchestrator.store.tables import read_runs, read_table, stored_ids
from orchestrator.store.values import Piece, Value


def write_plan(folder: Folder, space: Space, cells: list[Cell], rerun: Collection[str] = ()) -> Manifest:
    """`rerun` are stored runs to be replaced, beside any that an earlier `--rerun` left."""
    old = _read(folder) or Manifest(sources=_stored_sources(folder))
    new = _planning(space, cells, old)
    infos = read_runs(folder, {*old.reruns, *rerun}, Damage())[1]
    reruns = old.awaiting_rerun(infos) | {each: infos[each].attempt for each in rerun if each in infos}
    new = replace(new, earlier=_earlier_cells(folder, old, new), reruns=reruns)
    new.write(folder)
    return new


def write_sources(folder: Folder, space: Space, cells: list[Cell]) -> None:
    """Make the code and data behind `cells` current, without planning them."""
    old = _read(folder)
    new = _planning(space, cells, old or Manifest(sources=_stored_sources(folder)))
    replace(old or replace(new, cells=[]), sources=new.sources, corrected=new.corrected).write(folder)


def awaiting_rerun(folder: Folder) -> dict[str, str]:
    manifest = _read(folder) or Manifest()
    return manifest.awaiting_rerun(read_runs(folder, manifest.reruns, Damage())[1])


def _read(folder: Folder) -> Manifest | None:
    with suppress(DamagedManifest):
        return Manifest.read(folder)
    return None


def _planning(space: Space, cells: list[Cell], old: Manifest) -> Manifest:
    sources, corrected = refreshed(old.sources), set(old.corrected)
    values = {key: {label_of(value): _typed(value)} for key, value in Settings()}
    for cell in cells:
        sources |= cell.sources
        corrected.update(_ids_before_corrections(cell))
        for key, label in cell.planned.labels.items():
            if label not in values[key]:
                values[key][label] = _typed(getattr(cell.settings, key))
    return Manifest(
        name=space.name,
        cells=[cell.planned for cell in cells],
        defaults={key: label_of(value) for key, value in Settings()},
        sources=sources,
        space=space.as_run(),
        values={key: old.values.get(key, {}) | values.get(key, {}) for key in old.values | values},
        corrected=sorted(corrected - {cell.run_id for cell in cells}),
    )


def _ids_before_corrections(cell: Cell) -> list[str]:
    corrections = [key for key in cell.sources if key.startswith(CORRECTION)]
    subsets = (subset for count in range(len(corrections)) for subset in combinations(corrections, count + 1))
    return [run_id(cell.settings, {k: v for k, v in cell.sources.items() if k not in lacking}) for lacking in subsets]


def _typed(value: Any) -> Value:
    if isinstance(value, Component):
        parts = (value.changed(), defaults_of(type(value)))
        return Piece(value.name, *({key: _typed(option) for key, option in part.items()} for part in parts))
    if isinstance(value, tuple):
        return tuple(map(_typed, value))
    return value if value is None or isinstance(value, bool | int | float | str) else label_of(value)


def _earlier_cells(folder: Folder, old: Manifest, new: Manifest) -> list[PlannedCell]:
    """The cells of past plans that `new` does not replace.

    Tables go on showing such a plan's runs, so its unfinished cells are kept too, or a worst case would look
    complete. Where only unfinished cells are left, the user has dropped them.
    """
    current, stored = {cell.place for cell in new.cells}, set(stored_ids(folder)) - set(new.corrected)
    kept: list[PlannedCell] = []
    for plan in (old.cells, old.earlier):
        rest = [cell for cell in plan if cell.place not in current]
        if not all(map(new.supersedes, _sources(folder, stored.intersection(cell.run_id for cell in rest)))):
            kept += rest
    renamed = _renamed([*old.cells, *old.earlier], new.cells)
    return [replace(cell, variant=renamed[cell.variant]) if cell.variant in renamed else cell for cell in kept]


def _renamed(old: list[PlannedCell], new: list[PlannedCell]) -> dict[str, str]:
    """Variants' labels that are gone, and whose cells now all have one label that is new."""
    before, now = {cell.variant for cell in old}, {cell.variant for cell in new}
    fresh = {cell.place: cell.variant for cell in new if cell.variant and cell.variant not in before}
    heirs: dict[str, set[str]] = defaultdict(set)
    for cell in old:
        if cell.variant and cell.variant not in now and (heir := fresh.get(cell.place)):
            heirs[cell.variant].add(heir)
    return {label: names.pop() for label, names in heirs.items() if len(names) == 1}


def _stored_sources(folder: Folder) -> dict[str, str]:
    """In place of a lost manifest's. Where runs disagree, none is known to be current."""
    found: dict[str, str] = {}
    for sources in _sources(folder, stored_ids(folder)):
        for key, value in sources.items():
            found[key] = value if found.get(key, value) == value else "unknown"
    return found


def _sources(folder: Folder, run_ids: Collection[str]) -> list[dict[str, str]]:
    texts = read_table(folder, "runs", run_ids, Damage(), ["sources"])["sources"].unique().to_pylist()
    return list(map(json.loads, texts))
