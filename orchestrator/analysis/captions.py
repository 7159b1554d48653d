"""What a reader must be told about a table or figure beyond its rows and columns."""

from collections.abc import Callable
from statistics import fmean

from orchestrator.analysis.cells import CellResult, varies
from orchestrator.analysis.metrics import ATTACKERS_ONLY, LIFESPAN, OVERRUN, TIME
from orchestrator.analysis.pivot import Pivot
from orchestrator.analysis.selection import Selection, filter_phrases
from orchestrator.analysis.wording import assignments, at_most

_ALWAYS_STATED = ("dataset", "clients", "byzantine", "rounds", "defense", "attack")
_CROWDED = {OVERRUN: "more attackers than the server assumed", ATTACKERS_ONLY: "attackers only"}


def caption(table: Pivot, basis: str) -> str:
    settings = [f"Settings: {', '.join(table.context)}"] * bool(table.context)
    return " ".join([basis, *(f"{sentence}." for sentence in (*settings, *table.remarks))])


def context(table: Pivot, selection: Selection) -> list[str]:
    defaults, shown = selection.contents.manifest.defaults, _shown(table)
    if any(cell.variant for cell in table.cells):  # its label may not say which defence it is
        shown -= {"defense"}
    shared = {
        key: [label]
        for key, label in table.cells[0].settings.items()
        if key not in shown
        and (key in _ALWAYS_STATED or label != defaults.get(key, "default"))
        and all(cell.settings[key] == label for cell in table.cells)
    }
    filters = {key: labels for key, labels in selection.filters.items() if key not in shared}
    return [*filter_phrases(shared), *(f"only {phrase}" for phrase in filter_phrases(filters))]


def remarks(table: Pivot, selection: Selection) -> list[str]:
    """What can flip a ranking, or changes how the figures are read."""
    contents, figures = selection.contents, selection.figures
    done, said = {cell.run_id for cell in table.cells if cell.done}, []
    if table.worst_keys:
        labels = dict(zip(table.column_keys + table.worst_keys, zip(*table.cases, strict=True), strict=True))
        listed = (f"{key} ({', '.join(at_most(12, list(dict.fromkeys(labels[key]))))})" for key in table.worst_keys)
        said.append(f"Each entry is the worst mean over {' and '.join(listed)}")
    for name, what in _CROWDED.items():
        if share := _share_of_rounds(table, figures.crowded[name]):
            said.append(f"Under attack, {share} of the rounds had {what}")
    if table.metric.name == TIME and any(contents.info[run_id].trained_as for run_id in done):
        said.append("Cells that were trained as one have that one's time")
    if table.metric.name == LIFESPAN and figures.known(flag := f"{LIFESPAN}.at_least"):
        completed = {cell.run_id for cell in table.cells if cell.status == "completed"}
        if alive := sum(bool(figures.find(flag).values.get(run_id)) for run_id in completed):
            said.append(f"In {alive} run(s) the backdoor still worked at the end, so the figure is a lower bound")
    if any(sizes := {contents.runs[run_id]["public_samples"] for run_id in done} - {None}):
        said.append(f"The server holds {min(sizes):,}{f' to {max(sizes):,}' * (len(sizes) > 1)} public samples")
    if inside := _hidden_settings(table, lambda cell, key: key in cell.named and cell.settings[key] != cell.variant):
        said.append(inside)
    return said


def notes(table: Pivot) -> list[str]:
    """What sets a table's cells apart without showing in its rows or columns."""
    said = []
    if table.metric.higher_is_better is None:
        said.append(f"The metric {table.metric.name} does not say whether more is better, so its lowest is shown")
    used = {cell.device for cell in table.cells if cell.done and cell.device}
    if len(devices := sorted({device for names in used for device in names.split(" + ")})) > 1:
        said.append(f"This mixes devices ({', '.join(devices)}), whose results agree only statistically")
    # Another plan may have had another base for a setting that only some variants set.
    if any(cell.earlier for cell in table.cells) and (bases := _hidden_settings(table, lambda _, k: k != "defense")):
        said.append(f"This holds earlier plans: {bases}")
    return said


def _shown(table: Pivot) -> set[str]:
    return {*table.row_keys, *table.column_keys, *table.worst_keys, *table.split}


def _hidden_settings(table: Pivot, told: Callable[[CellResult, str], bool]) -> str:
    """Those in which variants differ, and which no heading shows."""
    examples = {cell.variant or cell.method: cell for cell in table.cells}
    hidden = {key for cell in examples.values() for key in cell.named} - (_shown(table) - {"defense"})
    differing = [key for key in sorted(hidden - {*table.split}) if varies(table.cells, key)]
    return "; ".join(
        f"{name} has {assignments(keys, map(cell.effective, keys))}"
        for name, cell in examples.items()
        if (keys := [key for key in differing if told(cell, key)])
    )


def _share_of_rounds(table: Pivot, shares: dict[str, float]) -> str:
    """As a range over the entries, or nothing if there were no such rounds."""
    by_entry = [
        fmean(shares.get(cell.run_id, 0.0) for cell in attacked)
        for cells in (table.placed.values() if shares else ())
        if (attacked := [cell for cell in cells if cell.done and cell.name("attack") != "none"])
    ]
    if not any(by_entry):
        return ""
    ends = (f"{100 * end:.1g}%" if 0 < end < 0.001 else f"{end:.1%}" for end in (min(by_entry), max(by_entry)))
    return " to ".join(dict.fromkeys(ends))
