"""Scoring the model on held-out samples."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from torch import Tensor

from fl_core.contracts.measurement import checked
from fl_core.contracts.metric import Evaluation, Metric, MetricInfo, Value
from fl_core.ground.registry import resolve
from fl_core.ground.state import State
from fl_core.material.data.base import Dataset
from fl_core.material.data.samples import Samples
from fl_core.material.models.network import Network
from fl_core.pieces.metrics.classes import class_counts
from fl_core.settings import Settings
from fl_core.training.result import TrialResult
from fl_core.training.round import Diverged


@dataclass(frozen=True)
class Moment:
    """The trial at an evaluation."""

    round: int
    parameters: Tensor
    attack_state: State
    last_attack: int | None


class Evaluator:
    """Writes the metrics of each evaluation to a result, and returns its columns of `rounds`."""

    def __init__(self, settings: Settings, data: Dataset, network: Network, test: Samples, validation: Samples) -> None:
        self._settings, self._network, self._target_scale = settings, network, data.target_scale
        self._held_out = {"": test} | ({"validation_": validation} if len(validation) else {})
        defaults = (
            resolve(Metric, name) for name in (*settings.task.default_metrics(data), *settings.attack.metrics())
        )
        self._metrics = list(dict.fromkeys([*defaults, *settings.metrics]))

    def score(self, moment: Moment, result: TrialResult, taken: Collection[str] = ()) -> dict[str, float | None]:
        """A metric gives way to a figure of the same name that a defence or an attack has `taken`."""
        self._metrics = [metric for metric in self._metrics if metric.label not in taken]
        evaluations = {prefix: self._evaluate(prefix, moment, result) for prefix in self._held_out}
        self._record(moment.round, result, lambda metric, prefix: metric.measure(evaluations[prefix]))
        test, task = evaluations[""], self._settings.task
        right, held, _ = class_counts(test) if task.has_classes else (None, None, None)
        return {
            "test_accuracy": self._accuracy(test),
            "test_loss": test.loss,
            "worst_class_accuracy": None
            if right is None or held is None
            else float((right[held > 0] / held[held > 0]).min()),
            "validation_accuracy": self._accuracy(evaluations.get("validation_")),
        }

    def score_diverged(self, round: int, result: TrialResult) -> dict[str, float | None]:
        """A model that has blown up answers nothing rightly, so it never outranks one that was only harmed."""
        self._record(round, result, lambda metric, _: metric.worst(self._network.classes))
        task = self._settings.task
        return {
            "test_accuracy": None if task.continuous else 0.0,
            "test_loss": None,
            "worst_class_accuracy": 0.0 if task.has_classes else None,
            "validation_accuracy": 0.0 if "validation_" in self._held_out and not task.continuous else None,
        }

    def _evaluate(self, prefix: str, moment: Moment, result: TrialResult) -> Evaluation:
        samples = self._held_out[prefix]
        answers = self._network.answers(moment.parameters, samples)
        if not math.isfinite(answers.loss):
            raise Diverged
        return Evaluation(
            network=self._network,
            samples=samples,
            target_scale=self._target_scale,
            attack=self._settings.attack,
            history=lambda name: result.history(prefix + name),
            **vars(answers),
            **vars(moment),
        )

    def _accuracy(self, evaluation: Evaluation | None) -> float | None:
        if evaluation is None or self._settings.task.continuous:
            return None
        return int((evaluation.predictions == evaluation.targets).sum()) / max(evaluation.targets.numel(), 1)

    def _record(self, round: int, result: TrialResult, value_of: Callable[[Metric, str], Value]) -> None:
        for prefix in self._held_out:
            for metric in self._metrics:
                info = MetricInfo(metric.higher_is_better, metric.fraction, on_test_data=not prefix)
                for name, value in _named(prefix + metric.label, value_of(metric, prefix)):
                    result.add_metric(round, name, checked(name, value).value, info)


def _named(name: str, value: Value) -> Iterator[tuple[str, float]]:
    if isinstance(value, Mapping):
        yield from ((f"{name}.{key}" if key else name, each) for key, each in value.items())
    elif value is not None:
        yield name, value
