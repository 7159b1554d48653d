"""What a table shows beside or in place of the accuracy, and what its caption says of the rounds."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from fl_core.ground.errors import InputError
from orchestrator.analysis.cells import CellResult, varies
from orchestrator.analysis.metric_values import MetricValues
from orchestrator.analysis.metrics import ATTACKERS_ONLY, DEFAULT_METRIC, LIFESPAN, OVERRUN, SUCCESS, TIME, ShownMetric
from orchestrator.analysis.pivot import Pivot, pivots
from orchestrator.analysis.selection import Selection
from orchestrator.analysis.wording import at_most

_CROWDED = {OVERRUN: "more attackers than the server assumed", ATTACKERS_ONLY: "attackers only"}
_WITH_SUCCESS = (DEFAULT_METRIC, "tail_accuracy")


def shown_pivots(
    selection: Selection,
    rows: Sequence[str],
    columns: Sequence[str],
    metric: ShownMetric,
    second: ShownMetric | None = None,
    worst_over: Sequence[str] = (),
) -> list[Pivot]:
    figures = selection.figures
    tables = [_in_its_own_metric(table, figures) for table in pivots(selection, rows, [*columns, *worst_over], metric)]
    exposed = [cell for cell in selection.cells if _may_be_crowded(cell)]
    shares = {name: figures.share_of_rounds(name, exposed) for name in _CROWDED}
    shown = []
    for table in tables:
        remarks = _crowded_rounds(table, shares) + _shared_times(table, selection) + _lower_bounds(table, figures)
        remarks += _public_set(table, selection) + _inside_variants(table)
        if worst_over:
            remarks.insert(0, _worst_cases(table, len(columns)))
            table = table.worst_over(tuple(worst_over))
        shown.append(
            replace(table, remarks=remarks, second=table.showing(second) if second else _success(table, figures))
        )
    return shown


def require_a_figure(tables: Sequence[Pivot]) -> None:
    if any(cell.done for table in tables for cell in table.cells) and not any(table.has_figures for table in tables):
        raise InputError(f"none of these runs has a {tables[0].metric.name}{tables[0].metric.needs}")


def _in_its_own_metric(table: Pivot, figures: MetricValues) -> Pivot:
    """A task that has no accuracy shows its error instead."""
    if table.metric.name != DEFAULT_METRIC or table.has_figures:
        return table
    if any(cell.done for cell in table.cells):
        for name in ("rmse", "test_loss") if figures.described("rmse") else ("test_loss",):
            if (other := table.showing(figures.find(name))).has_figures:
                return other
    return table


def _success(table: Pivot, figures: MetricValues) -> Pivot | None:
    if table.metric.name not in _WITH_SUCCESS or not figures.described(SUCCESS):
        return None
    return success if (success := table.showing(figures.find(SUCCESS))).has_figures else None


def _may_be_crowded(cell: CellResult) -> bool:
    """Spares most sweeps the reading of `metrics`."""
    settings = cell.settings
    return (
        settings.get("clients_per_round") != "none"
        or settings.get("assumed_byzantine") != "none"
        or settings.get("schedule") != "static"
    )


def _crowded_rounds(table: Pivot, shares: dict[str, dict[str, float]]) -> list[str]:
    remarks = []
    for name, what in _CROWDED.items():
        if not any(shares[name].values()):
            continue
        by_entry = [
            fmean(shares[name].get(cell.run_id, 0.0) for cell in attacked)
            for entry in table.entries.values()
            if (attacked := [cell for cell in entry.cells if cell.done and cell.settings["attack"] != "none"])
        ]
        if any(by_entry):
            least, most = _percent(min(by_entry)), _percent(max(by_entry))
            share = most if least == most else f"{least} to {most}"
            remarks.append(f"Under attack, {share} of the rounds had {what}.")
    return remarks


def _percent(share: float) -> str:
    return f"{share:.1%}" if not 0 < share < 0.001 else f"{100 * share:.1g}%"


def _lower_bounds(table: Pivot, figures: MetricValues) -> list[str]:
    if table.metric.name != LIFESPAN or not figures.described(flag := f"{LIFESPAN}.at_least"):
        return []
    alive = figures.find(flag).values
    count = len({cell.run_id for cell in table.cells if cell.status == "completed" and alive.get(cell.run_id)})
    return [f"In {count} run(s) the backdoor still worked at the end, so the figure is a lower bound."] * bool(count)


def _worst_cases(table: Pivot, start: int) -> str:
    values = zip(
        table.column_keys[start:], zip(*(column[start:] for column in table.columns), strict=True), strict=True
    )
    listed = (f"{key} ({', '.join(at_most(12, list(dict.fromkeys(labels))))})" for key, labels in values)
    return f"Each entry is the worst mean over {' and '.join(listed)}."


def _public_set(table: Pivot, selection: Selection) -> list[str]:
    runs = selection.contents.runs
    sizes = {size for cell in table.cells if cell.done and (size := runs[cell.run_id]["public_samples"]) is not None}
    if not any(sizes):
        return []
    span = f"{min(sizes):,}" + f" to {max(sizes):,}" * (len(sizes) > 1)
    return [f"The server holds {span} public samples."]


def _inside_variants(table: Pivot) -> list[str]:
    """The settings in which variants differ, which no heading shows."""
    examples = {cell.variant: cell for cell in table.cells if cell.variant}
    hidden = {key for cell in examples.values() for key in cell.named} - {*table.split}
    hidden -= {*table.row_keys, *table.column_keys} - {"defense"}
    differing = [key for key in sorted(hidden) if varies(table.cells, key)]
    phrases = []
    for name, cell in examples.items():
        own = [f"{key}={cell.effective(key)}" for key in differing if key in cell.named and cell.settings[key] != name]
        phrases += [f"{name} has {', '.join(own)}"] * bool(own)
    return [f"{'; '.join(phrases)}."] * bool(phrases)


def _shared_times(table: Pivot, selection: Selection) -> list[str]:
    info = selection.contents.info
    if table.metric.name == TIME and any(cell.done and info[cell.run_id].trained_as for cell in table.cells):
        return ["Cells that were trained as one have that one's time."]
    return []
