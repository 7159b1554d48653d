"""One manifest for several folders' runs."""

from collections.abc import Hashable, Sequence

from orchestrator.store.manifest import Manifest, PlannedCell
from orchestrator.store.values import Value


def merged_manifest(manifests: Sequence[Manifest]) -> tuple[Manifest, list[str]]:
    """Also notes on where they disagree. There the highest revision is current, or else the first folder's file."""
    versions: dict[str, list[str]] = {}
    for manifest in manifests:
        for key, version in manifest.sources.items():
            versions.setdefault(key, []).append(version)
    sources = {key: max(found, key=_revision) for key, found in versions.items()}
    notes = [
        f"the folders differ in {key}: the runs that used another version than {sources[key]} are superseded"
        for key, found in versions.items()
        if len(set(found)) > 1
    ]
    corrected = {run_id for manifest in manifests for run_id in manifest.corrected}
    ordered = sorted(manifests, key=lambda manifest: not manifest.sources.items() <= sources.items())
    places: dict[Hashable, str] = {}

    def distinct(plans: list[list[PlannedCell]]) -> list[PlannedCell]:
        """Of cells with the same settings, those with the first one's id."""
        cells = (cell for plan in plans for cell in plan if cell.run_id not in corrected)
        kept = (cell for cell in cells if places.setdefault(cell.place, cell.run_id) == cell.run_id)
        return list({(cell.run_id, cell.variant): cell for cell in kept}.values())

    cells = distinct([manifest.cells for manifest in ordered])
    planned = {cell.run_id for cell in cells}
    earlier = [cell for cell in distinct([manifest.earlier for manifest in ordered]) if cell.run_id not in planned]
    values: dict[str, dict[str, Value]] = {}
    for manifest in manifests:
        for key, known in manifest.values.items():
            values[key] = known | values.get(key, {})
    spaces = [manifest.space for manifest in manifests]
    merged = Manifest(
        name=next((manifest.name for manifest in manifests if manifest.name), ""),
        cells=cells,
        defaults={key: label for manifest in manifests for key, label in manifest.defaults.items()},
        sources=sources,
        space=spaces[0] if spaces.count(spaces[0]) == len(spaces) else {},  # no one space plans them all
        earlier=earlier,
        reruns={key: attempt for manifest in reversed(manifests) for key, attempt in manifest.reruns.items()},
        values=values,
        corrected=sorted(corrected),
    )
    return merged, notes


def _revision(version: str) -> int:
    """A content hash has 16 characters, and no order."""
    return int(version) if version.isdigit() and len(version) < 16 else 0
