"""What a manifest keeps of the one that it replaces."""

from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import replace

from orchestrator.store.folder import Folder
from orchestrator.store.manifest import Manifest, PlannedCell
from orchestrator.store.tables import Damage, read_table


def earlier_cells(old: Manifest, cells: list[PlannedCell], stored: Collection[str]) -> list[PlannedCell]:
    """The cells of past plans that `cells` does not replace.

    Tables go on showing such a plan's runs, so its unfinished cells are kept too, or a worst case would look
    complete. Where only unfinished cells are left, the user has dropped them.
    """
    current = set(map(_settings, cells))
    kept: list[PlannedCell] = []
    for plan in (old.cells, old.earlier):
        rest = [cell for cell in plan if _settings(cell) not in current]
        if any(cell.run_id in stored for cell in rest):
            kept += rest
    renamed = _renamed([*old.cells, *old.earlier], cells)
    return [replace(cell, variant=renamed[cell.variant]) if cell.variant in renamed else cell for cell in kept]


def run_marks(folder: Folder, run_ids: Collection[str]) -> dict[str, float]:
    """Each stored run's `seconds`, which tells it from a later run of the same cell."""
    rows = read_table(folder, "runs", list(run_ids), Damage(), ["run_id", "seconds"]).to_pylist()
    return {row["run_id"]: row["seconds"] for row in rows}


def awaiting_rerun(folder: Folder, manifest: Manifest | None) -> dict[str, float]:
    """The runs that a `--rerun` set out to replace, and has not."""
    return dict(manifest.reruns.items() & run_marks(folder, manifest.reruns).items()) if manifest else {}


def _settings(cell: PlannedCell) -> Hashable:
    return frozenset(cell.labels.items())


def _renamed(old: list[PlannedCell], new: list[PlannedCell]) -> dict[str, str]:
    """Labels that are gone, and whose cells now all have one label that is new."""
    before, now = {cell.variant for cell in old}, {cell.variant for cell in new}
    fresh = {_settings(cell): cell.variant for cell in new if cell.variant and cell.variant not in before}
    heirs: dict[str, set[str]] = defaultdict(set)
    for cell in old:
        if cell.variant and cell.variant not in now and (heir := fresh.get(_settings(cell))):
            heirs[cell.variant].add(heir)
    return {label: names.pop() for label, names in heirs.items() if len(names) == 1}
