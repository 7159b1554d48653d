"""Figures that an imbalance between the classes does not flatter. A class with no test sample is left out."""

from collections.abc import Collection
from math import ceil
from statistics import fmean
from typing import ClassVar

import numpy as np

from fl_core.contracts.metric import Evaluation, Metric, Value
from fl_core.ground.registry import register


class _OverClasses(Metric):
    needs_classes: ClassVar[bool] = True
    fraction: ClassVar[bool] = True


@register("class_accuracy", "per_class_accuracy")
class ClassAccuracy(_OverClasses):
    """The accuracy on each class, as `class_accuracy.0`, `class_accuracy.1`, and so on."""

    def measure(self, evaluation: Evaluation) -> Value:
        right, held, _ = class_counts(evaluation)
        return {str(label): right[label] / held[label] for label in np.flatnonzero(held)}

    def worst(self, classes: int) -> Value:
        return dict.fromkeys(map(str, range(classes)), 0.0)


@register("worst_tenth_accuracy")
class WorstTenthAccuracy(_OverClasses):
    """The mean accuracy of the worst tenth of the classes, rounded up. Among many it is steadier than the worst."""

    def measure(self, evaluation: Evaluation) -> Value:
        right, held, _ = class_counts(evaluation)
        return worst_tenth(right[held > 0] / held[held > 0])


@register("macro_f1")
class MacroF1(_OverClasses):
    """The mean over classes of F1, the harmonic mean of a class's precision and recall."""

    def measure(self, evaluation: Evaluation) -> Value:
        right, held, answered = class_counts(evaluation)
        return float(np.mean(2 * right[held > 0] / (held + answered)[held > 0]))


@register("auc")
class Auc(_OverClasses):
    """The area under the ROC curve of each class's probability against the rest, in the mean over classes."""

    def measure(self, evaluation: Evaluation) -> Value:
        assert evaluation.outputs is not None
        labels = evaluation.targets.cpu().numpy()
        scores = evaluation.outputs.double().log_softmax(dim=1).cpu().numpy()
        if len(classes := np.unique(labels)) < 2:
            return None
        areas = []
        for label in classes:
            own, rest = np.sort(scores[labels == label, label]), np.sort(scores[labels != label, label])
            beaten = np.searchsorted(rest, own, "left") + np.searchsorted(rest, own, "right")  # a tie counts half
            areas.append(beaten.mean() / (2 * len(rest)))
        return float(np.mean(areas))


def tenth(classes: int) -> int:
    return ceil(classes / 10)


def worst_tenth(accuracies: Collection[float]) -> float:
    return fmean(sorted(accuracies)[: tenth(len(accuracies))])


def class_counts(evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each class: its samples that were answered rightly, all of its samples, and how often it was the answer."""
    labels, answers = evaluation.targets.cpu().numpy(), evaluation.predictions.cpu().numpy()
    right, held, answered = (
        np.bincount(values, minlength=evaluation.network.classes)
        for values in (labels[labels == answers], labels, answers)
    )
    return right, held, answered
