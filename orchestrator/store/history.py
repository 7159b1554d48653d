"""What a manifest keeps of the one that it replaces."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from orchestrator.store.folder import Folder
from orchestrator.store.manifest import Manifest, PlannedCell
from orchestrator.store.migration import migrated_labels
from orchestrator.store.table_files import Damage
from orchestrator.store.tables import read_runs, read_table, stored_ids


def earlier_cells(folder: Folder, old: Manifest, new: Manifest) -> list[PlannedCell]:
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


def earlier_defaults_note(manifest: Manifest) -> str | None:
    """Why a space that was run here under an earlier release starts again, and how to go on with its runs instead."""
    earlier = {cell.place for cell in manifest.earlier}
    twins = [(cell.labels, migrated_labels(cell.labels)) for cell in manifest.cells] if earlier else []
    twins = [(now, then) for now, then in twins if frozenset(then.items()) in earlier]
    spelled = sorted({f"{key}={label}" for now, then in twins for key, label in then.items() - now.items()})
    if not spelled:
        return None
    return (
        f"{len(twins)} cell(s) were planned here before some defaults changed, and are other runs now. Their earlier "
        f"results stay, and tables show them apart. To go on with those, spell out: {', '.join(spelled)}"
    )


def stored_sources(folder: Folder) -> dict[str, str]:
    """In place of a lost manifest's. Where runs disagree, none is known to be current."""
    found: dict[str, str] = {}
    for sources in _sources(folder, stored_ids(folder)):
        for key, value in sources.items():
            found[key] = value if found.get(key, value) == value else "unknown"
    return found


def attempts(folder: Folder, run_ids: Collection[str]) -> dict[str, str]:
    return {run_id: info.attempt for run_id, info in read_runs(folder, run_ids, Damage())[1].items()}


def awaiting_rerun(folder: Folder, manifest: Manifest | None) -> dict[str, str]:
    return manifest.awaiting_rerun(read_runs(folder, manifest.reruns, Damage())[1]) if manifest else {}


def _sources(folder: Folder, run_ids: Collection[str]) -> list[dict[str, str]]:
    texts = read_table(folder, "runs", run_ids, Damage(), ["sources"])["sources"].unique().to_pylist()
    return list(map(json.loads, texts))


def _renamed(old: list[PlannedCell], new: list[PlannedCell]) -> dict[str, str]:
    """Labels that are gone, and whose cells now all have one label that is new."""
    before, now = {cell.variant for cell in old}, {cell.variant for cell in new}
    fresh = {cell.place: cell.variant for cell in new if cell.variant and cell.variant not in before}
    heirs: dict[str, set[str]] = defaultdict(set)
    for cell in old:
        if cell.variant and cell.variant not in now and (heir := fresh.get(cell.place)):
            heirs[cell.variant].add(heir)
    return {label: names.pop() for label, names in heirs.items() if len(names) == 1}
