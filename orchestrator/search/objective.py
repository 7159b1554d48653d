"""The figure by which a search scores a run. It is never one of the test set."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fl_core.contracts.metric import Metric
from fl_core.ground.errors import InputError, unknown
from fl_core.ground.registry import catalogue, named
from fl_core.training.result import TrialResult
from orchestrator.analysis.metrics import DEFAULT_METRIC, OF_ROUNDS, OF_RUNS, OVERRUN, SUCCESS, TIME, worst_value
from orchestrator.launch import Launch
from orchestrator.space.plan import Cell
from orchestrator.space.search_block import SearchBlock
from orchestrator.store.folder import Folder
from orchestrator.store.run_info import StoredMetricInfo, stored_metric_info
from orchestrator.store.schema import metric_column
from orchestrator.store.table_files import Damage
from orchestrator.store.tables import read_runs, read_table

_ACCURACY, _WORST_CLASS, _VALIDATION = "validation_accuracy", "worst_class_accuracy", "validation_"
_OF_TEST_DATA = (DEFAULT_METRIC, "test_accuracy", "tail_accuracy", "tail_std", "test_loss")
_DETECTION = [name for name in OF_RUNS if name.startswith("detection")]
_ALWAYS_KNOWN = (_ACCURACY, _WORST_CLASS, "aggregation_error", OVERRUN, *_DETECTION)
_OF_A_BACKDOOR = (SUCCESS, "backdoor_")

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Recorded:
    """What a run has recorded so far, whether it is running or stored."""

    run: Row
    rounds: Sequence[Row]
    metrics: Sequence[Row]
    info: Mapping[str, StoredMetricInfo]

    @classmethod
    def of(cls, result: TrialResult) -> "Recorded":
        return cls(result.summary(), result.rounds, result.metrics, stored_metric_info(result.metric_info))

    @classmethod
    def read(cls, folder: Folder, run_id: str) -> "Recorded | None":
        runs, infos = read_runs(folder, [run_id], Damage())
        if run_id not in infos:
            return None
        rounds, metrics = (read_table(folder, name, [run_id], Damage()).to_pylist() for name in ("rounds", "metrics"))
        return cls(runs.to_pylist()[0], rounds, metrics, infos[run_id].metric_info)


class Objective:
    """How a plug-in's figure is to be read is learnt from the first run that has it."""

    def __init__(self, block: SearchBlock) -> None:
        self.name, self._maximize = block.metric.strip(), block.goal == "maximize"
        self._info = StoredMetricInfo()
        base, dot, part = self.name.removeprefix(_VALIDATION).partition(".")
        self._piece = piece = named("metric", base)
        if piece and issubclass(piece, Metric):
            self.name = f"{_VALIDATION}{piece.name}{dot}{part}"
            self._info = StoredMetricInfo(piece.higher_is_better, piece.fraction)
        elif self.name in (_ACCURACY, _WORST_CLASS, *_DETECTION):
            self._info = StoredMetricInfo(True, fraction=True)
        elif self.name in OF_ROUNDS:
            self._info = StoredMetricInfo(False)

    @property
    def higher_is_better(self) -> bool:
        """For the defence. A figure that does not say is taken to be better the way the goal points."""
        return self._maximize if self._info.higher_is_better is None else self._info.higher_is_better

    @property
    def fraction(self) -> bool:
        return self._info.fraction

    @property
    def on_test_data(self) -> str:
        """The same figure, as the winner's table shows it."""
        if self.name == _ACCURACY:
            return DEFAULT_METRIC
        return self.name.removeprefix(_VALIDATION) if self._piece else self.name

    def check(self, launch: Launch, cells: list[Cell]) -> None:
        """Refuse what can be known before any run."""
        trials = [cell.settings for cell in cells]
        if self.name in (*_OF_TEST_DATA, TIME):
            why = "times are not repeatable" if self.name == TIME else "a search never selects on test data"
            raise InputError(f"search: metric = {self.name} is not allowed: {why}. Use {_ACCURACY} or another metric")
        if self.name in (_ACCURACY, _WORST_CLASS) and all(settings.task.continuous for settings in trials):
            raise InputError(
                f"search: task = {trials[0].task.name} has no accuracy: give a metric, such as rmse with goal: minimize"
            )
        if self._piece:
            recorded: set[str] = set()
            for settings in trials:
                recorded.update(settings.task.default_metrics(launch.preflight.data(settings)))
                recorded.update(settings.attack.metrics(), (metric.name for metric in settings.metrics))
            if self._piece.name not in recorded:
                raise InputError(f"search: no cell records {self._piece.name}: list it under the setting metrics")
        elif not (self.name in _ALWAYS_KNOWN or "." in self.name or launch.planner.plugins):
            raise InputError(f"search: {unknown('metric', self.name, [*_ALWAYS_KNOWN, *catalogue()['metric']])}")

    def by_round(self, recorded: Recorded) -> dict[int, float]:
        """The score at each evaluation that has one. A diverged run has one from then on, whatever it recorded."""
        values = {round: value for round, value in self._values(recorded).items() if not math.isnan(value)}
        diverged = recorded.run["diverged_round"]
        if diverged is not None and (values or not self._piece):
            later = (row["round"] for row in recorded.rounds if row["round"] >= diverged)
            values |= dict.fromkeys(later, self._of_diverged)
        return values

    def last(self, recorded: Recorded) -> float | None:
        values = self.by_round(recorded)
        return values[max(values)] if values else None

    def text(self, result: TrialResult) -> str:
        value = self.last(Recorded.of(result))
        return f"no {self.name}" if value is None else f"{value:{'.1%' if self.fraction else '.4g'}}"

    @property
    def _of_diverged(self) -> float:
        """Blowing the model up is the greatest harm, but it plants no backdoor, so it wins no search for one."""
        of_backdoor = self.name.removeprefix(_VALIDATION).startswith(_OF_A_BACKDOOR)
        return worst_value(self._maximize if of_backdoor else self.higher_is_better, fraction=self.fraction)

    def _values(self, recorded: Recorded) -> dict[int, float]:
        name, rounds = self.name, recorded.rounds
        if name in _DETECTION:
            return {} if recorded.run[name] is None else {rounds[-1]["round"]: recorded.run[name]}
        if name in (_ACCURACY, *OF_ROUNDS):
            return {row["round"]: row[name] for row in rounds if row[name] is not None}
        if name == _WORST_CLASS:
            classes = defaultdict(list)
            for row in recorded.metrics:
                if row["name"].startswith(f"{_VALIDATION}class_accuracy."):
                    classes[row["round"]].append(row["value"])
            return {round: min(values) for round, values in classes.items()}
        rows = [row for row in recorded.metrics if metric_column(row["name"]) == name]
        if rows and (info := recorded.info.get(rows[0]["name"])):
            if info.on_test_data:
                raise InputError(f"search: metric = {name} is measured on test data: use {_VALIDATION}{name}")
            self._info = info
        return {row["round"]: row["value"] for row in rows}
