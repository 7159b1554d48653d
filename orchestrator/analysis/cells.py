"""A folder's cells, each with the name under which tables and figures show its method."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from orchestrator.analysis.metrics import METRICS
from orchestrator.store.results import Results
from orchestrator.store.schema import AXES, DONE

_FOLLOWS = {"assumed_byzantine": "byzantine", "clients_per_round": "clients"}
"""Settings that are stored as `none` whenever they equal another."""

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False, slots=True)
class Cell:
    run_id: str
    status: str
    error: str
    device: str
    settings: dict[str, str]
    figures: dict[str, float] = field(default_factory=dict)
    """Only of a run that is done, and only those that it defines."""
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


def reader(cells: Sequence[Cell], key: str) -> Callable[[Cell], str]:
    """How to read `key` so that a fixed `assumed_byzantine` does not seem to vary when `byzantine` does."""
    if key in _FOLLOWS:
        stored, effective = {cell.settings[key] for cell in cells}, {cell.effective(key) for cell in cells}
        if stored != {"none"} and len(effective) <= len(stored):
            return lambda cell: cell.effective(key)
    return lambda cell: cell.settings[key]


def varies(cells: Sequence[Cell], key: str) -> bool:
    return len(set(map(reader(cells, key), cells))) > 1


def load_cells(results: Results) -> tuple[list[Cell], list[str]]:
    """Every cell once under each of its variants, and notes on the stored runs that are not among them."""
    frame = results.cells
    runs = {run["run_id"]: run for run in _records(results.runs, ["run_id", "rounds", *AXES])}
    # With no manifest to give the defaults, a run's own columns do.
    keys = list(dict.fromkeys([*results.settings, "defense", "attack", "seed"]))
    cells = [_cell(row, keys, runs.get(row["run_id"], {})) for row in _records(frame, list(frame.columns))]
    manifest = results.manifest
    for cell in cells[len(manifest.cells) :]:
        cell.earlier = True
    cells, notes = _without_rivals(cells, {cell.run_id for cell in (*manifest.cells, *manifest.earlier)})
    _name_variants(cells)
    _name_methods(cells)
    if trials := len(runs.keys() - set(frame["run_id"])):
        notes.append(f"{trials} run(s) of a search are left out: they are in the runs table")
    return cells, notes


def _records(frame: Any, columns: list[str]) -> Iterable[dict[str, Any]]:
    """Several times faster than `to_dict`."""
    values = zip(*(frame[column].tolist() for column in columns), strict=True)
    return (dict(zip(columns, row, strict=True)) for row in values)


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _cell(row: dict[str, Any], keys: list[str], run: dict[str, Any]) -> Cell:
    settings = {key: row.get(key, "default") for key in keys}
    for key in keys:
        if settings[key] == "default" and key in run:
            settings[key] = str(run[key]).removesuffix(".0")
    cell = Cell(row["run_id"], row["status"], _text(row["error"]), _text(row["device"]), settings)
    if variant := _text(row["variant"]):
        cell.variant, cell.named = variant, frozenset(row["variant_keys"]).intersection(keys) - {"seed"}
    if cell.done:
        played = row["diverged_round"] if cell.status == "diverged" else run["rounds"]
        row["seconds_per_round"] = row["train_seconds"] / played if played else math.nan
        cell.figures = {name: row[name] for name in METRICS if math.isfinite(row[name])}
    return cell


def _without_rivals(cells: list[Cell], planned: set[str]) -> tuple[list[Cell], list[str]]:
    """Runs with equal settings and different ids come from different code or data, and are no extra seeds."""
    kept, left_out = [], set()
    for twins in grouped(cells, lambda cell: (cell.variant, *cell.settings.values())).values():
        first, ids = twins[0], {cell.run_id for cell in twins}
        if len(ids) > 1:
            left_out |= ids - ({first.run_id} & planned)
            if first.run_id not in planned:
                first.status, first.figures = "missing", {}
        kept.append(first)
    note = f"{len(left_out)} run(s) are left out: a run from other code or data has the same settings"
    return kept, [note] if left_out else []


def _name_variants(cells: list[Cell]) -> None:
    """A label that has stood for several bundles gets what tells them apart."""
    plain = {cell.settings["defense"] for cell in cells if not cell.variant}
    for label, members in grouped((cell for cell in cells if cell.variant), lambda cell: cell.variant).items():
        named = frozenset[str]().union(*(cell.named for cell in members))
        differing = {key: reader(members, key) for key in sorted(named) if varies(members, key)}
        for cell in members:
            marks = [f"{key}={read(cell)}" for key, read in differing.items()] or ["variant"] * (label in plain)
            cell.variant, cell.named = f"{label} ({', '.join(marks)})" if marks else label, named


def _name_methods(cells: list[Cell]) -> None:
    defenses = {cell.settings["defense"] for cell in cells if "defense" not in cell.named}
    for cell in cells:
        if cell.variant and "defense" not in cell.named and len(defenses) > 1:
            cell.method = f"{cell.settings['defense']} / {cell.variant}"
        else:
            cell.method = cell.variant or cell.settings["defense"]
