"""Chen, Liu, Li, Lu and Song, "Targeted Backdoor Attacks on Deep Learning Systems Using Data Poisoning", 2017."""

import torch
from pydantic import Field
from torch import Tensor

from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.ground.streams import stream
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor, TriggerOption
from fl_core.pieces.attacks.backdoors.patch import FixedOnImages, white


@register("blended")
class Blended(FixedOnImages):
    """A faint picture of random noise over the whole image, the same under every seed (Chen et al., 2017)."""

    opacity: float = Field(default=0.2, gt=0, le=1, description="the picture's share in each pixel")

    def pattern_on(self, x: Tensor) -> State:
        noise = x.new_tensor(stream(0, "blended picture").random(x.shape[1:]))
        return {"mask": x.new_tensor(self.opacity), "values": torch.lerp(-white(-x), white(x), noise)}


@register("blended")
class BlendedBackdoor(Backdoor):
    """A backdoor whose trigger is a faint picture over the whole image (Chen et al., 2017)."""

    trigger: TriggerOption = Blended()
