"""Attacks on the server's samples, after the adaptive attacks of Pan et al., "Justinian's GAAvernor", 2020."""

from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor
from torch.nn.functional import normalize

from fl_core.contracts.attack import Attack, Forgery, View, in_trial
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register
from fl_core.pieces.attacks.shared import usual_norm


@register("missing_classes")
class MissingClasses(Attack):
    """Lowers the loss on the classes that the public set holds, and raises it on the rest (Pan et al., 2020).

    It knows which classes those are, but not the samples.
    """

    needs_classes: ClassVar[bool] = True

    strength: float = Field(default=1, ge=0, description="the harmful part's norm, in honest updates' norms")

    @property
    def knows_public_classes(self) -> bool:
        return True

    def check_classes(self, own: frozenset[int], public: frozenset[int], classes: int) -> None:
        if len(public) == classes:
            raise Infeasible("missing_classes: the public set holds every class: leave some out with public_classes")
        if own <= public:
            raise Infeasible("missing_classes: the attackers hold no sample of a class that the public set lacks")

    def craft(self, view: View) -> Forgery:
        own, held = in_trial(self, view.own_data), in_trial(self, view.public_classes)
        covered = np.isin(own.samples.y.cpu().numpy(), held)
        helpful, harmful = (_direction(own, rows, view) for rows in (covered, ~covered))
        metrics = {"missing_classes.count": own.network.classes - len(held)}
        return Forgery((helpful - self.strength * harmful) * usual_norm(view), metrics=metrics)


@register("known_public")
class KnownPublic(Attack):
    """Knows the public set exactly: it sends that set's own gradient, plus harm at right angles to it (ours).

    To first order the harm leaves the public loss alone, so the update looks better than any honest one.
    """

    needs_classes: ClassVar[bool] = True

    victim: NonNegativeInt | Literal["all"] = Field(default="all", description="the class whose loss it raises")
    strength: float = Field(default=1, ge=0, description="the harmful part's norm, in honest updates' norms")
    bait: float = Field(default=1, ge=0, description="the helpful part's norm, likewise")

    @property
    def knows_public_data(self) -> bool:
        return True

    def check_classes(self, own: frozenset[int], public: frozenset[int], classes: int) -> None:
        if self.victim != "all" and self.victim not in own:
            why = "the attackers hold no sample of that class"
            why = why if self.victim < classes else f"the classes are 0 to {classes - 1}"
            raise Infeasible(f"known_public: victim = {self.victim}, but {why}")

    def craft(self, view: View) -> Tensor:
        own, public = in_trial(self, view.own_data), in_trial(self, view.public)
        helpful = normalize(public.network.gradient(public.parameters, public.samples), dim=0, eps=1e-30)
        labels = own.samples.y.cpu().numpy()
        harmful = view.honest.mean if self.victim == "all" else _direction(own, labels == self.victim, view)
        harmful = normalize(harmful - (harmful @ helpful) * helpful, dim=0, eps=1e-30)
        return (self.bait * helpful - self.strength * harmful) * usual_norm(view)


def _direction(data: Probe, rows: np.ndarray, view: View) -> Tensor:
    """The unit gradient on f batches from the masked rows; zero where there are none."""
    if not rows.any():
        return torch.zeros_like(data.parameters)
    batch = data.samples.take(view.rng.choice(np.flatnonzero(rows), view.f * data.batch_size))
    return normalize(data.network.gradient(data.parameters, batch), dim=0, eps=1e-30)
