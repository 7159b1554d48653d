"""The share of the gap between staying alone and the oracle that a run keeps."""

from collections.abc import Collection, Sequence
from statistics import fmean

from fl_core.ground.errors import InputError
from orchestrator.analysis.cells import CellResult, grouped
from orchestrator.analysis.estimate import UNLIMITED
from orchestrator.analysis.metrics import ShownMetric

GAP_KEPT = "gap_kept"

# A reference may differ in these from the run that it is paired with, though the most alike is taken.
_FREE = (
    *("defense", "attack", "assumed_byzantine", "lr", "lr_schedule", "weight_decay", "eval_every", "metrics"),
    *("client_optimizer", "client_momentum", "server_optimizer", "server_lr", "server_momentum"),
)


def gap_kept(metric: ShownMetric, shown: Collection[CellResult], everything: Sequence[CellResult]) -> ShownMetric:
    """A run's lead over the better of `local_only` and `server_only` on its own seed, as a share of the oracle's lead.

    Which is better, and the oracle's lead, are means over the seeds, so that the runs' mean is a leaderboard's figure.
    `metric` has the values of `everything`, since a filter may have removed the references.
    """
    references = grouped(everything, lambda cell: _task(cell, cell.name("defense")))
    merits = {run_id: metric.sign * value for run_id, value in metric.values.items()}
    values: dict[str, float] = {}

    def merit_of(name: str, cell: CellResult) -> float | None:
        if not (found := references.get(_task(cell, name))):
            raise InputError(
                f"{GAP_KEPT} needs a run of {name} like {_title(cell)}, with seed {cell.seed}: "
                "add oracle, local_only and server_only to the sweep's defences"
            )
        by_likeness = grouped(found, lambda other: (*_likeness(cell, other), other in shown))
        nearest = by_likeness[max(by_likeness)]
        if len(known := {merits[each.run_id] for each in nearest if each.run_id in merits}) > 1:
            raise InputError(f"{GAP_KEPT}: several runs of {name} fit {_title(cell)}: keep one with --where")
        return next(iter(known), None)

    entries = grouped(
        (cell for cell in shown if cell.run_id in merits), lambda cell: tuple((cell.settings | {"seed": ""}).values())
    )
    for first, *others in entries.values():
        lone = ["local_only", *["server_only"] * _has_public_set(first)]
        paired = {
            cell.run_id: {name: merit for name in ("oracle", *lone) if (merit := merit_of(name, cell)) is not None}
            for cell in (first, *others)
        }
        if not (paired := {run_id: found for run_id, found in paired.items() if len(found) > len(lone)}):
            continue  # a reference has yet to run
        means = {name: fmean(found[name] for found in paired.values()) for name in ("oracle", *lone)}
        better = max(lone, key=means.__getitem__)
        if not (gap := means["oracle"] - means[better]) > 0:
            oracle, alone = (metric.text(metric.sign * means[name]) for name in ("oracle", better))
            raise InputError(
                f"{GAP_KEPT}: {_title(first)} has no gap to keep, since the oracle's {metric.name}, {oracle}, "
                f"is no better than that of {better}, {alone}"
            )
        values |= {run_id: (merits[run_id] - found[better]) / gap for run_id, found in paired.items()}
    title = f"{metric.title}, as a share of the gap from the better of local_only and server_only to the oracle"
    return ShownMetric(f"{GAP_KEPT}:{metric.name}", title, of_outcome=False, limits=UNLIMITED, values=values)


def _task(cell: CellResult, reference: str) -> tuple[str, ...]:
    """What that reference must share with a cell. Only the server's is changed by the public set."""
    ignored = () if reference == "server_only" else "public_"
    return reference, *(
        label for key, label in cell.settings.items() if key not in _FREE and not key.startswith(ignored)
    )


def _likeness(cell: CellResult, other: CellResult) -> tuple[bool, int]:
    """Any attack takes the attackers' samples from the oracle, and does nothing else to a reference."""
    equal = sum(label == other.settings[key] for key, label in cell.settings.items())
    return (cell.name("attack") == "none") == (other.name("attack") == "none"), equal


def _has_public_set(cell: CellResult) -> bool:
    size = cell.settings["public_size"]
    return (cell.settings["public_fraction"] if size == "none" else size) != "0"


def _title(cell: CellResult) -> str:
    return f"{cell.method} under {cell.settings['attack']}"
