"""A folder's cells, each with the name under which tables and figures show its method."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from orchestrator.store.contents import Contents
from orchestrator.store.schema import DONE

_FOLLOWS = {"assumed_byzantine": "byzantine", "clients_per_round": "clients"}
"""Settings that are stored as `none` whenever they equal another."""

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

    def effective(self, key: str) -> str:
        """The value in effect, also where a setting follows another."""
        label = self.settings[key]
        return self.settings.get(_FOLLOWS[key], label) if key in _FOLLOWS and label == "none" else label


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def reader(cells: Sequence[CellResult], key: str) -> Callable[[CellResult], str]:
    """How to read `key` so that a fixed `assumed_byzantine` does not seem to vary when `byzantine` does."""
    if key in _FOLLOWS:
        stored, effective = {cell.settings[key] for cell in cells}, {cell.effective(key) for cell in cells}
        if stored != {"none"} and len(effective) <= len(stored):
            return lambda cell: cell.effective(key)
    return lambda cell: cell.settings[key]


def varies(cells: Sequence[CellResult], key: str) -> bool:
    return len(set(map(reader(cells, key), cells))) > 1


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
    cells, notes = _without_rivals(cells, manifest.listed)
    _name_variants(cells)
    name_methods(cells)
    if trials := len(contents.trials):
        notes.append(f"{trials} run(s) of a search are left out: they are in the runs table")
    return cells, notes


def _without_rivals(cells: list[CellResult], planned: set[str]) -> tuple[list[CellResult], list[str]]:
    """Runs with equal settings and different ids come from different code or data, and are no extra seeds."""
    kept, left_out = [], set()
    for twins in grouped(cells, lambda cell: (cell.variant, *cell.settings.values())).values():
        first, ids = twins[0], {cell.run_id for cell in twins}
        if len(ids) > 1:
            left_out |= ids - ({first.run_id} & planned)
            if first.run_id not in planned:
                first.status = "missing"
        kept.append(first)
    note = f"{len(left_out)} run(s) are left out: a run from other code or data has the same settings"
    return kept, [note] if left_out else []


def _name_variants(cells: list[CellResult]) -> None:
    """A label that has stood for several bundles gets what tells them apart."""
    plain = {cell.settings["defense"] for cell in cells if not cell.variant}
    for label, members in grouped((cell for cell in cells if cell.variant), lambda cell: cell.variant).items():
        named = frozenset[str]().union(*(cell.named for cell in members))
        differing = {key: reader(members, key) for key in sorted(named) if varies(members, key)}
        for cell in members:
            marks = [f"{key}={read(cell)}" for key, read in differing.items()] or ["variant"] * (label in plain)
            cell.variant, cell.named = f"{label} ({', '.join(marks)})" if marks else label, named


def name_methods(cells: list[CellResult]) -> None:
    defenses = {cell.settings["defense"] for cell in cells if "defense" not in cell.named}
    for cell in cells:
        if cell.variant and "defense" not in cell.named and len(defenses) > 1:
            cell.method = f"{cell.settings['defense']} / {cell.variant}"
        else:
            cell.method = cell.variant or cell.settings["defense"]
