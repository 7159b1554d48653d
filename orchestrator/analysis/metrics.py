"""The figures that a table can show. The best test round is not one: it would select on test data."""

from dataclasses import dataclass

from fl_core.ground.errors import unknown
from orchestrator.analysis.matching import squeezed


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    unit: str = "%"
    scale: float = 100
    """From the stored value to `unit`."""
    decimals: int = 1
    higher_is_better: bool = True

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def of_diverged(self) -> str:
        """What this figure is for a run that diverged."""
        if self.name.startswith(("detection", "seconds")):
            return "the rounds before that"
        return "the accuracy of always answering one class"

    @property
    def needs(self) -> str:
        """The end of the message for runs that lack this figure."""
        if self.name.startswith("detection"):
            return ": it needs an attack, and a defence that weighs or selects clients"
        if self.name == "tail_std":
            return ": it needs two evaluations in the last third of the rounds, so lower eval_every"
        return ": it needs validation_fraction above 0" if self.name.startswith("validation") else ""


DEFAULT_METRIC = "final_accuracy"
METRICS = {
    metric.name: metric
    for metric in (
        Metric("final_accuracy", "Final test accuracy"),
        Metric("tail_accuracy", "Test accuracy over the last third of the rounds"),
        Metric("worst_class_accuracy", "Final test accuracy of the worst class"),
        Metric("validation_accuracy", "Final validation accuracy"),
        Metric("tail_std", "Standard deviation of test accuracy in the last third", decimals=2, higher_is_better=False),
        Metric("detection_precision", "Detection precision"),
        Metric("detection_recall", "Detection recall"),
        Metric("detection_auc", "Detection AUC", unit="", scale=1, decimals=3),
        Metric("seconds_per_round", "Time per round", unit="ms", scale=1000, decimals=2, higher_is_better=False),
    )
}


def find_metric(name: str) -> Metric:
    spellings = {squeezed(known): known for known in METRICS} | {"timeperround": "seconds_per_round"}
    if squeezed(name) not in spellings:
        raise unknown("metric", name, METRICS)
    return METRICS[spellings[squeezed(name)]]
