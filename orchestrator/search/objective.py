"""The figure by which a search scores a run. It is never one of the test set."""

import math
from collections import defaultdict

from fl_core.contracts.metric import Metric
from fl_core.ground.errors import InputError, unknown
from fl_core.ground.registry import catalogue, named
from orchestrator.launch import Launch
from orchestrator.search.candidates import Candidate, Recorded
from orchestrator.space.plan import Cell
from orchestrator.store.run_info import StoredMetricInfo
from orchestrator.store.schema import FIGURES, metric_column

_ACCURACY, _WORST_CLASS, _VALIDATION = "validation_accuracy", "worst_class_accuracy", "validation_"
_ERROR, _TIME = "aggregation_error", "seconds_per_round"
_OF_TEST_DATA = ("final_accuracy", "test_accuracy", "tail_accuracy", "tail_std", "test_loss")
_DETECTION = [name for name in FIGURES if name.startswith("detection")]
_ALWAYS_KNOWN = (_ACCURACY, _WORST_CLASS, _ERROR, "overrun_share", *_DETECTION)
_OF_A_BACKDOOR = ("attack_success_rate", "backdoor_")


class Objective:
    """How a plug-in's figure is to be read is learnt from the first run that has it."""

    def __init__(self, metric: str, goal: str = "maximize") -> None:
        self.name, self._maximize = metric.strip(), goal == "maximize"
        self._info = StoredMetricInfo()
        base, dot, part = self.name.removeprefix(_VALIDATION).partition(".")
        self._piece = piece = named("metric", base)
        if piece and issubclass(piece, Metric):
            self.name = f"{_VALIDATION}{piece.name}{dot}{part}"
            self._info = StoredMetricInfo(piece.higher_is_better, piece.fraction)
        elif self.name in (_ACCURACY, _WORST_CLASS, *_DETECTION):
            self._info = StoredMetricInfo(True, fraction=True)
        elif self.name == _ERROR:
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
            return "final_accuracy"
        return self.name.removeprefix(_VALIDATION) if self._piece else self.name

    def check(self, launch: Launch, cells: list[Cell]) -> None:
        """Refuse what can be known before any run."""
        trials = [cell.settings for cell in cells]
        if self.name in (*_OF_TEST_DATA, _TIME):
            why = "times are not repeatable" if self.name == _TIME else "a search never selects on test data"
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

    def score(self, candidate: Candidate) -> float | None:
        """Its worst case over the points of the grid that it has finished."""
        values = {run_id: self.last(recorded) for run_id, recorded in candidate.runs.items() if not recorded.error}
        return candidate.worst_case(values, self.higher_is_better)

    @property
    def _of_diverged(self) -> float:
        """Blowing the model up is the greatest harm, but it plants no backdoor, so it wins no search for one."""
        of_backdoor = self.name.removeprefix(_VALIDATION).startswith(_OF_A_BACKDOOR)
        lowest, highest = (0.0, 1.0) if self.fraction else (-math.inf, math.inf)
        return lowest if (self._maximize if of_backdoor else self.higher_is_better) else highest

    def _values(self, recorded: Recorded) -> dict[int, float]:
        name, rounds = self.name, recorded.rounds
        if name in _DETECTION:
            return {} if recorded.run[name] is None else {rounds[-1]["round"]: recorded.run[name]}
        if name in (_ACCURACY, _ERROR):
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
