"""The figures that a table can show. The best test round is not one: it would select on test data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median

from orchestrator.analysis.estimate import SHARE, UNLIMITED, Limits, interval_text
from orchestrator.store.run_info import StoredMetricInfo

DEFAULT_METRIC = "final_accuracy"
SUCCESS = "attack_success_rate"
LIFESPAN = "backdoor_lifespan"
TIME = "seconds_per_round"
OVERRUN, ATTACKERS_ONLY = "overrun_share", "attackers_only_share"

_POSITIVE = (0.0, math.inf)
_TITLES = {
    SUCCESS: "Attack success rate",
    LIFESPAN: "Lifespan of the backdoor, in rounds",
    "worst_tenth_accuracy": "Accuracy of the worst tenth of the classes",
    "macro_f1": "Macro F1",
    "auc": "Area under the ROC curve",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
    "r2": "R²",
    "perplexity": "Perplexity",
}
# They describe the set-up and not its outcome. Format 1 did not store how to read them.
_OF_THE_SETUP = {
    OVERRUN: StoredMetricInfo(False, fraction=True),
    ATTACKERS_ONLY: StoredMetricInfo(False, fraction=True),
    "public.kl_divergence": StoredMetricInfo(False),
}


@dataclass(frozen=True)
class ShownMetric:
    """How a figure is shown, and each run's value of it."""

    name: str
    title: str
    unit: str = "%"
    scale: float = 100
    """From the stored value to `unit`."""
    decimals: int | None = 1
    """None for as many as the size of the values asks for."""
    higher_is_better: bool | None = True
    """None where the piece that reported it did not say."""
    curve: tuple[str, str] | None = None
    """The table, and the column or name in it, that hold its value at each evaluation."""
    of_outcome: bool = True
    """A diverged run takes the worst value there is."""
    limits: Limits = SHARE
    values: Mapping[str, float] = field(default_factory=dict, repr=False, compare=False)
    """By run id."""

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def sign(self) -> int:
        """Multiplies a value into one of which more is better."""
        return -1 if self.higher_is_better is False else 1

    @property
    def worst(self) -> float:
        return worst_value(self.sign > 0, fraction=self.limits == SHARE)

    @property
    def difference_limits(self) -> Limits:
        return self.limits[0] - self.limits[1], self.limits[1] - self.limits[0]

    @property
    def needs(self) -> str:
        """The end of the message for runs that lack this figure."""
        if self.name.startswith("detection"):
            return ": it needs an attack, and a defence that weighs or selects clients"
        if self.name == "tail_std":
            return ": it needs two evaluations in the last third of the rounds, so lower eval_every"
        return ": it needs validation_fraction above 0" if self.name.startswith("validation") else ""

    def text(self, mean: float, margin: float | None = None, difference: bool = False) -> str:
        """A difference has a sign and one more decimal."""

        def write(value: float) -> str:
            shown, sign = value * self.scale, "+" * difference
            fixed = abs(shown) < 1e7 and self._decimals <= 8
            return f"{shown:{sign}z.{self._decimals + difference}f}" if fixed else f"{shown:{sign}.3g}"

        return interval_text(mean, margin, self.difference_limits if difference else self.limits, write)

    @cached_property
    def _decimals(self) -> int:
        if self.decimals is not None:
            return self.decimals
        sizes = [abs(value) for value in self.values.values() if value and math.isfinite(value)]
        if self.name == LIFESPAN:
            return 0
        # A harmed run's error can be many times a sound one's, whose digits are the ones that matter.
        usual = min(median(sizes), 100 * min(sizes)) if sizes else 1
        return max(3 - math.floor(math.log10(usual)), 0)


def worst_value(higher_is_better: bool, *, fraction: bool) -> float:
    if fraction:
        return float(not higher_is_better)
    return -math.inf if higher_is_better else math.inf


def from_metrics_table(name: str, stored_as: str, info: StoredMetricInfo) -> ShownMetric:
    info = _OF_THE_SETUP.get(name, info)
    of_outcome = info.higher_is_better is not None and name not in _OF_THE_SETUP
    title, curve = _TITLES.get(name, name), ("metrics", stored_as)
    share = ShownMetric(name, title, higher_is_better=info.higher_is_better, curve=curve, of_outcome=of_outcome)
    limits = _POSITIVE if name in (LIFESPAN, "rmse", "mae", "perplexity") else UNLIMITED
    return share if info.fraction else replace(share, unit="", scale=1, decimals=None, limits=limits)


_ACCURACY = ("rounds", "test_accuracy")
OF_RUNS = {
    metric.name: metric
    for metric in (
        ShownMetric(DEFAULT_METRIC, "Final test accuracy", curve=_ACCURACY),
        ShownMetric("tail_accuracy", "Test accuracy over the last third of the rounds", curve=_ACCURACY),
        ShownMetric(
            "worst_class_accuracy", "Final test accuracy of the worst class", curve=("rounds", "worst_class_accuracy")
        ),
        ShownMetric("validation_accuracy", "Final validation accuracy", curve=("rounds", "validation_accuracy")),
        ShownMetric("tail_std", "Standard deviation of test accuracy in the last third", "%", 100, 2, False, _ACCURACY),
        ShownMetric("detection_precision", "Detection precision"),
        ShownMetric("detection_recall", "Detection recall"),
        ShownMetric("detection_auc", "Detection AUC", unit="", scale=1, decimals=3),
        ShownMetric(TIME, "Time per round", "ms", 1000, 2, higher_is_better=False, of_outcome=False, limits=_POSITIVE),
    )
}
OF_ROUNDS = {
    name: ShownMetric(name, title, "", 1, None, higher_is_better=False, curve=("rounds", name), limits=limits)
    for name, title, limits in (
        ("test_loss", "Test loss", UNLIMITED),
        ("aggregation_error", "Aggregation error", _POSITIVE),
    )
}
