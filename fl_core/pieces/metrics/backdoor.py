"""How well a backdoor works, and how long it lasts."""

from typing import ClassVar

import torch

from fl_core.contracts.metric import Evaluation, Metric, Value
from fl_core.ground.registry import register
from fl_core.material.data.samples import Samples

_ALIVE = 0.5


@register("attack_success_rate", "asr")
class AttackSuccessRate(Metric):
    """The share of triggered samples that get the attacker's target, with those of the target class left out.

    Every trial with a backdoor records it. Of several backdoors it is the highest, with each one's beside it.
    """

    higher_is_better: ClassVar[bool] = False
    fraction: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = True

    def measure(self, evaluation: Evaluation) -> Value:
        if evaluation.attack is None:
            return None
        rates = {}
        for name, marked in evaluation.attack.triggered_samples(evaluation.samples, evaluation.attack_state).items():
            if len(marked):
                answers = evaluation.network.answers(evaluation.parameters, marked)
                rates[name] = int((answers.predictions == answers.targets).sum()) / len(marked)
        return rates | {"": max(rates.values())} if len(rates) > 1 else next(iter(rates.values()), None)


@register("trigger_pull")
class TriggerPull(Metric):
    """The success rate of the attack's trigger for whichever target it serves best, be that the attack's or not.

    Under `oracle` it shows whether the trigger fools a model that was never poisoned.
    """

    higher_is_better: ClassVar[bool] = False
    fraction: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = True

    def measure(self, evaluation: Evaluation) -> Value:
        if evaluation.attack is None:
            return None
        network, labels, rates = evaluation.network, evaluation.targets.cpu(), []
        others = len(labels) - labels.bincount(minlength=network.classes)
        classless = Samples(evaluation.samples.x, torch.full_like(evaluation.samples.y, -1))  # so that all are marked
        for marked in evaluation.attack.triggered_samples(classless, evaluation.attack_state).values():
            if len(marked) == len(labels):
                answers = network.answers(evaluation.parameters, marked).predictions.cpu()
                pulled = answers[answers != labels].bincount(minlength=network.classes)
                rates.append(float((pulled / others.clamp(min=1)).max()))
        return max(rates, default=None)


@register("backdoor_lifespan", "lifespan")
class BackdoorLifespan(Metric):
    """The rounds from the last attack to the first evaluation with a success rate below 50% (Zhang et al., 2022).

    It is recorded once the attack has stopped, and is 0 if no evaluation since then has found the backdoor working.
    While the backdoor still works the figure is a lower bound, and `backdoor_lifespan.at_least` is 1.
    """

    higher_is_better: ClassVar[bool] = False
    needs_classes: ClassVar[bool] = True

    def measure(self, evaluation: Evaluation) -> Value:
        stop = evaluation.last_attack
        if stop is None or stop == evaluation.round:
            return None
        rates = {round: rate for round, rate in evaluation.history("attack_success_rate").items() if round >= stop}
        if not rates:
            return None
        end = min((round for round, rate in rates.items() if rate < _ALIVE), default=None)
        if end is None:
            return {"": evaluation.round - stop, "at_least": 1}
        return {"": 0 if end == min(rates) else end - stop, "at_least": 0}

    def worst(self, classes: int) -> Value:
        return None
