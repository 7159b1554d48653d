"""From a metric's name to each run's value of it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from fl_core.ground.errors import InputError, unknown
from orchestrator.analysis.cells import CellResult
from orchestrator.analysis.estimate import UNLIMITED
from orchestrator.analysis.gap import GAP_KEPT, gap_kept
from orchestrator.analysis.matching import squeezed
from orchestrator.analysis.metrics import (
    ATTACKERS_ONLY,
    DEFAULT_METRIC,
    OF_ROUNDS,
    OF_RUNS,
    OVERRUN,
    TIME,
    ShownMetric,
    from_metrics_table,
)
from orchestrator.store.contents import Contents, Run
from orchestrator.store.run_info import StoredMetricInfo
from orchestrator.store.schema import metric_column
from orchestrator.store.summaries import History, histories, last_values
from orchestrator.store.values import value_of

MEAN = "mean:"


class MetricValues:
    """The figures of some cells' runs. Beyond `runs`, a table is read only for the runs that need it."""

    def __init__(self, contents: Contents, cells: Sequence[CellResult], everything: Sequence[CellResult] = ()) -> None:
        self._contents, self._shown, self._everything = contents, cells, everything or cells
        self._cells = {cell.run_id: cell for cell in cells if cell.done}
        self._found: dict[str, ShownMetric] = {}

    def find(self, typed: str) -> ShownMetric:
        """A metric's last value, after `mean:` its mean over the rounds, or after `gap_kept:` its share of the gap."""
        prefix, _, rest = typed.partition(":")
        if typed not in self._found and squeezed(prefix) == squeezed(GAP_KEPT):
            whole = MetricValues(self._contents, self._everything).find(rest or DEFAULT_METRIC)
            self._found[typed] = gap_kept(whole, dict.fromkeys(self._shown), self._everything)
        if typed not in self._found:
            averaged = typed.strip().lower().startswith(MEAN)
            metric = self._describe(typed.strip()[len(MEAN) :] if averaged else typed)
            self._found[typed] = self._mean(metric) if averaged else self._last(metric)
        return self._found[typed]

    def known(self, name: str) -> bool:
        """Whether `find` takes this name, as far as that is known without reading `metrics`."""
        return name in self._described or name in OF_ROUNDS

    @cached_property
    def crowded(self) -> dict[str, dict[str, float]]:
        """By run, the shares of rounds with too many attackers. Most sweeps have none, and are spared the reading."""
        exposed = [
            run_id
            for run_id, cell in self._cells.items()
            if cell.sampled or cell.settings.get("assumed_byzantine") != "none" or cell.name("schedule") != "static"
        ]
        return {name: self._means(("metrics", name), exposed) for name in (OVERRUN, ATTACKERS_ONLY)}

    def histories(self, curve: tuple[str, str], run_ids: Iterable[str]) -> dict[str, History]:
        """As stored, of those runs that are done."""
        (table, name), contents = curve, self._contents
        wanted = [run_id for run_id in run_ids if run_id in self._cells]
        if table == "metrics":
            infos = contents.info
            wanted = [each for each in wanted if name in infos[each].metric_info or self._undescribed(each)]
        return histories(contents.folder, table, name, wanted, contents.damage) if wanted else {}

    def _undescribed(self, run_id: str) -> bool:
        return not self._contents.info[run_id].metric_info

    @cached_property
    def _described(self) -> dict[str, StoredMetricInfo]:
        """Where runs disagree about a name, nothing is known of it."""
        infos = (self._contents.info[run_id].metric_info for run_id in self._cells)
        found: dict[str, StoredMetricInfo] = {}
        for described in {id(info): info for info in infos}.values():
            for name, info in described.items():
                found[name] = info if found.get(name, info) == info else StoredMetricInfo()
        return found

    def _describe(self, typed: str) -> ShownMetric:
        fixed = OF_RUNS | OF_ROUNDS | {"time_per_round": OF_RUNS[TIME]}
        if typed in fixed:
            return fixed[typed]
        stored = {metric_column(name): name for name in self._described}
        if typed not in stored:
            older = list(filter(self._undescribed, self._cells))
            stored |= {metric_column(n): n for n in last_values(self._contents.folder, older, self._contents.damage)}
        spellings = {squeezed(name): name for name in (*stored, *fixed)}
        if (name := typed if typed in stored else spellings.get(squeezed(typed))) is None:
            if not self._cells:  # no run is done yet, so any name may be right
                return from_metrics_table(typed, typed, StoredMetricInfo())
            raise unknown("metric", typed, [*OF_RUNS, *OF_ROUNDS, GAP_KEPT, *stored])
        if name in fixed:
            return fixed[name]
        return from_metrics_table(name, stored[name], self._described.get(stored[name], StoredMetricInfo()))

    def _last(self, metric: ShownMetric) -> ShownMetric:
        if metric.name in OF_RUNS:
            runs = self._contents.runs
            return self._with(metric, {run_id: _column(runs[run_id], metric.name) for run_id in self._cells})
        assert metric.curve
        found = self.histories(metric.curve, self._cells)
        return self._with(metric, {run_id: history[-1][1] for run_id, history in found.items()})

    def _mean(self, metric: ShownMetric) -> ShownMetric:
        if metric.curve is None or metric.name.startswith("tail_"):
            raise InputError(f"{MEAN}{metric.name} is not allowed: {metric.name} already covers many rounds")
        values = self._means(metric.curve, self._cells)
        title = metric.title.removeprefix("Final ")
        title = title if title == metric.title else title.capitalize()
        return replace(self._with(metric, values), name=MEAN + metric.name, title=f"{title}, over all rounds")

    def _means(self, curve: tuple[str, str], run_ids: Iterable[str]) -> dict[str, float]:
        return {run_id: self._over_rounds(run_id, found) for run_id, found in self.histories(curve, run_ids).items()}

    def _with(self, metric: ShownMetric, found: dict[str, float]) -> ShownMetric:
        values = {run_id: value for run_id, value in found.items() if not math.isnan(value)}
        diverged = [cell for cell in self._cells.values() if cell.status == "diverged"]
        if metric.of_outcome and diverged:
            reporters = self._reporters(metric, values)
            for cell in diverged:
                if cell.run_id in values or metric.name in OF_ROUNDS or not reporters.isdisjoint(_players(cell)):
                    values[cell.run_id] = metric.worst
        # A plug-in may call a figure a fraction that is none. Its intervals must not be cut.
        within = all(metric.limits[0] <= round(value, 6) <= metric.limits[1] for value in values.values())
        return replace(metric, values=values, limits=metric.limits if within else UNLIMITED)

    def _reporters(self, metric: ShownMetric, values: dict[str, float]) -> set[tuple[str, str]]:
        """The defences and attacks whose figure this is. A run of theirs may have blown up before reporting it."""
        if metric.name not in self._described:
            return set()
        having, lacking = set[tuple[str, str]](), set[tuple[str, str]]()
        for run_id, cell in self._cells.items():
            if cell.status == "completed":
                (having if run_id in values else lacking).update(_players(cell))
        # What is measured on the model depends on no defence, though one's runs may all be under one attack.
        on_model = self._described[metric.name].on_test_data
        return {player for player in having - lacking if not (on_model and player[0] == "defense")}

    def _over_rounds(self, run_id: str, history: History) -> float:
        """Each value counts by the rounds that its evaluation covers, of which the last may cover fewer."""
        every = value_of(self._cells[run_id].settings.get("eval_every", ""))
        end = self._contents.runs[run_id]["diverged_round"] or math.inf
        weights = []
        for before, (round, _) in zip([0, *(round for round, _ in history)], history, strict=False):
            start = max(before, (round - 1) // every * every) if isinstance(every, int) else before
            weights.append(max(min(round, end) - start, 0))
        counted = [(weight, value) for weight, (_, value) in zip(weights, history, strict=True) if weight]
        return sum(weight * value for weight, value in counted) / sum(weights) if counted else history[-1][1]


def _players(cell: CellResult) -> list[tuple[str, str]]:
    return [(key, cell.settings[key]) for key in ("defense", "attack")]


def _column(run: Run, name: str) -> float:
    if name != TIME:
        return math.nan if run[name] is None else float(run[name])
    played = run["diverged_round"] if run["status"] == "diverged" else run["rounds"]
    return float(run["train_seconds"] / played) if played and run["train_seconds"] is not None else math.nan
