"""Bagdasaryan, Veit, Hua, Estrin and Shmatikov, "How To Backdoor Federated Learning", AISTATS 2020."""

from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import View
from fl_core.contracts.backdoor import Delivery
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor, DeliveryOption


@register("scaled")
class Scaled(Delivery):
    """Multiplies the update by γ/k, with k attackers in the round, to outweigh the rest (Bagdasaryan et al., 2020)."""

    factor: float | None = Field(
        default=None, gt=0, description="γ; default the round's clients, which replaces the model under a plain mean"
    )

    def send(self, rows: Tensor, plan: State, view: View) -> Tensor:
        if self.factor is None and view.honest.weighted and view.counts is not None and view.byzantine is not None:
            return rows * float(view.counts.sum() / view.counts[view.byzantine].sum())
        return rows * ((self.factor or view.n) / view.f)


@register("model_replacement")
class ModelReplacement(Backdoor):
    """A backdoored update, scaled so that the mean becomes the attackers' model (Bagdasaryan et al., 2020)."""

    delivery: DeliveryOption = (Scaled(),)
