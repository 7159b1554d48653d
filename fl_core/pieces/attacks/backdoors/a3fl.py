"""Zhang, Jia, Chen, Lin and Wu, "A3FL: Adversarially Adaptive Backdoor Attacks to Federated Learning", NeurIPS 2023."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cosine_similarity

from fl_core.contracts.poisoning import RoundStart
from fl_core.contracts.probe import Probe
from fl_core.ground.limits import MOST_STEPS
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.material.data.samples import Samples
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor, ShareOption, TriggerOption
from fl_core.pieces.attacks.backdoors.patch import OnImages, white

_CORNER = 2
_START, _STRIDE = 0.625, 0.0025  # as shares of the range: the authors have 0.5 and 0.01, from -2 to 2
_UNLEARNING_RATE, _UNLEARNED_WEIGHT = 0.01, 0.01


@register("learned")
class Learned(OnImages):
    """A patch whose pixels are trained to work on the model, and on a copy that has unlearned it (Zhang et al., 2023).

    The patch is kept from round to round. The authors make 200 passes over the data in each round, and unlearn for
    5 epochs before each pass; the defaults here are far cheaper, and suit an attack that goes on for many rounds.
    """

    size: int | None = Field(
        default=None, ge=1, description="its side in pixels, from row 2 and column 2; default a sixth of the image's"
    )
    bound: float | None = Field(
        default=None, gt=0, description="on the size of a standardised pixel; default from black to white"
    )
    momentum: float = Field(default=0.9, ge=0, lt=1, description="in the copy's training")
    passes: int = Field(
        default=2, ge=1, le=MOST_STEPS, description="in each round, each against a newly unlearned copy"
    )
    batches: int = Field(default=5, ge=1, le=MOST_STEPS, description="steps of the patch in a pass")
    unlearning: int = Field(
        default=5, ge=1, le=MOST_STEPS, description="batches on which the copy is trained before a pass"
    )

    def fits(self, height: int, width: int) -> bool:
        return _CORNER + self._size(height, width) <= min(height, width)

    def pattern(self, data: Probe) -> State:
        x = data.samples.x
        mask = x.new_zeros(x.shape[-2:])
        end = _CORNER + self._size(*mask.shape)
        mask[_CORNER:end, _CORNER:end] = 1
        return {"mask": mask, "values": torch.lerp(*self._range(x), _START).expand_as(x[0]).clone()}

    def learn(self, pattern: State, start: RoundStart, victims: Samples, target: int) -> State:
        network, model, pattern = start.own_data.network, start.own_data.parameters, dict(pattern)
        low, high = self._range(start.own_data.samples.x)

        def batch(*, truthful: bool) -> Samples:
            drawn = victims.take(start.rng.integers(len(victims), size=start.own_data.batch_size))
            return Samples(self.stamp(drawn.x, pattern), drawn.y if truthful else torch.full_like(drawn.y, target))

        for _ in range(self.passes):
            unlearned, velocity = model, torch.zeros_like(model)
            for _ in range(self.unlearning):
                velocity = self.momentum * velocity + network.gradient(unlearned, batch(truthful=True))
                unlearned = unlearned - _UNLEARNING_RATE * velocity
            weight = _UNLEARNED_WEIGHT * _likeness(start.own_data, unlearned, batch(truthful=False))
            for _ in range(self.batches):
                marked = batch(truthful=False)
                slope = network.input_gradient(model, marked) + weight * network.input_gradient(unlearned, marked)
                step = _STRIDE * (high - low) * slope.sum(dim=0).nan_to_num().sign() * pattern["mask"]
                pattern["values"] = (pattern["values"] - step).clamp(low, high)
        return pattern

    def _size(self, height: int, width: int) -> int:
        return self.size or max(round(min(height, width) / 6), 2)

    def _range(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return (-white(-x), white(x)) if self.bound is None else (x.new_tensor(-self.bound), x.new_tensor(self.bound))


def _likeness(own: Probe, unlearned: Tensor, marked: Samples) -> float:
    """The mean cosine of the two models' gradients, over the convolutions or else over all tensors."""
    network = own.network
    first, second = (network.gradient(parameters, marked) for parameters in (own.parameters, unlearned))
    trainable = [segment for segment in network.layout if segment.trainable]
    segments = [segment for segment in trainable if len(segment.shape) > 2] or trainable
    return float(np.mean([float(cosine_similarity(first[each.slice], second[each.slice], 0)) for each in segments]))


@register("a3fl")
class A3fl(Backdoor):
    """A backdoor whose patch is learned, on a quarter of each batch (Zhang et al., 2023)."""

    poisoned_share: ShareOption = 0.25
    trigger: TriggerOption = Learned()
