"""A folder's cells, each with the name under which tables and figures show its method."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from orchestrator.analysis.wording import assignments
from orchestrator.store.contents import Contents
from orchestrator.store.schema import DONE

_FOLLOWS = {"assumed_byzantine": "byzantine", "clients_per_round": "clients"}
"""Settings that are stored as `none` whenever they equal another."""
_UNSET = ("none", "default")

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False, slots=True)
class CellResult:
    """A planned cell, and what has become of it."""

    run_id: str
    status: str
    error: str
    device: str
    settings: dict[str, str]
    """Each label is a `Label`, which holds its typed value."""
    variant: str = ""
    named: frozenset[str] = frozenset()
    """The settings that `variant` stands for."""
    method: str = ""
    """The defence, or the variant in its place."""
    earlier: bool = False
    """The latest plan does not list it."""

    @property
    def done(self) -> bool:
        return self.status in DONE

    @property
    def seed(self) -> str:
        return self.settings["seed"]

    @property
    def sampled(self) -> bool:
        return self.settings.get("clients_per_round", "none") not in _UNSET

    def name(self, key: str) -> str:
        """A piece's name, without its options."""
        return self.settings.get(key, "").partition("(")[0]

    def effective(self, key: str) -> str:
        """The value in effect, also where a setting follows another."""
        label = self.settings[key]
        return self.settings.get(_FOLLOWS[key], label) if key in _FOLLOWS and label == "none" else label


Reader = Callable[[CellResult], str]


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def readers(cells: Sequence[CellResult], key: str) -> list[Reader]:
    """The true ways to read a setting, first that under which it varies least.

    A fixed `assumed_byzantine` must not seem to vary when `byzantine` does, nor its default when sampling does.
    """
    found: list[Reader] = [lambda cell: cell.settings[key]]
    if key in _FOLLOWS and any(cell.settings[key] != "none" for cell in cells):
        found.insert(0, lambda cell: cell.effective(key))
    if key == "assumed_byzantine" and all(cell.sampled for cell in cells if cell.settings[key] == "auto"):
        found.append(lambda cell: cell.settings[key] if cell.sampled or cell.settings[key] not in _UNSET else "auto")
    return sorted(found, key=lambda reading: len(set(map(reading, cells)))) if found[1:] else found


def varies(cells: Sequence[CellResult], key: str) -> bool:
    return len(set(map(readers(cells, key)[0], cells))) > 1


def varying_keys(cells: Sequence[CellResult]) -> list[str]:
    """The settings whose labels are not all alike, found in one pass, as most of a sweep's never vary."""
    keys = list(cells[0].settings) if cells else []
    columns = zip(*(cell.settings.values() for cell in cells), strict=True)
    return [key for key, labels in zip(keys, columns, strict=True) if labels.count(labels[0]) < len(labels)]


def load_cells(contents: Contents) -> tuple[list[CellResult], list[str]]:
    """Every cell once under each of its variants, and notes on the stored runs that are not among them."""
    cells, manifest = [], contents.manifest
    for position, (planned, settings) in enumerate(zip(contents.cells, contents.settings, strict=True)):
        if run := contents.runs.get(planned.run_id):
            outcome = run["status"], run["error"] or "", run["device"] or ""
        else:
            outcome = "infeasible" if planned.infeasible else "missing", planned.infeasible or "", ""
        cell = CellResult(planned.run_id, *outcome, settings, earlier=position >= len(manifest.cells))
        if planned.variant:
            cell.variant = planned.variant
            cell.named = frozenset(planned.variant_keys).intersection(settings) - {"seed"}
        cells.append(cell)
    rivals, notes = _rivals(cells, contents), []
    # Of runs with equal settings and one seed, the planned one comes first.
    cells = [twins[0] for twins in grouped(cells, lambda cell: (cell.variant, *cell.settings.values())).values()]
    for cell in cells:
        cell.status = "missing" if cell.run_id in rivals else cell.status
    if rivals:
        notes.append(f"{len(rivals)} run(s) are left out: a run from other code or data has the same settings")
    _name_variants(cells)
    name_methods(cells)
    if trials := len(contents.trials):
        notes.append(f"{trials} run(s) of a search are left out: they are in the runs table")
    return cells, notes


def _rivals(cells: list[CellResult], contents: Contents) -> set[str]:
    """The runs that no plan vouches for, and that differ in their code or data from one with the same settings."""
    if not (unlisted := {cell.run_id for cell in cells if cell.done} - contents.manifest.listed):
        return set()
    rivals = set()
    for same in grouped(cells, lambda cell: tuple((cell.settings | {"seed": ""}).values())).values():
        sources = {cell: json.loads(contents.runs[cell.run_id]["sources"]).items() for cell in same if cell.done}
        versions = grouped(set().union(*sources.values()), lambda source: source[0])
        for twins in grouped(same, lambda cell: cell.seed).values():
            several = len({cell.run_id for cell in twins}) > 1
            rivals |= {c.run_id for c in twins if several or any(versions[key][1:] for key, _ in sources.get(c, ()))}
    return rivals & unlisted


def _name_variants(cells: list[CellResult]) -> None:
    """A label that has stood for several bundles gets what tells them apart."""
    plain = {cell.settings["defense"] for cell in cells if not cell.variant}
    for label, members in grouped((cell for cell in cells if cell.variant), lambda cell: cell.variant).items():
        named = frozenset[str]().union(*(cell.named for cell in members))
        differing = {key: readers(members, key)[0] for key in sorted(named) if varies(members, key)}
        for cell in members:
            marks = assignments(differing, (read(cell) for read in differing.values())) or "variant" * (label in plain)
            cell.variant, cell.named = f"{label} ({marks})" if marks else label, named


def name_methods(cells: list[CellResult]) -> None:
    defenses = {cell.settings["defense"] for cell in cells if "defense" not in cell.named}
    for cell in cells:
        if cell.variant and "defense" not in cell.named and len(defenses) > 1:
            cell.method = f"{cell.settings['defense']} / {cell.variant}"
        else:
            cell.method = cell.variant or cell.settings["defense"]
