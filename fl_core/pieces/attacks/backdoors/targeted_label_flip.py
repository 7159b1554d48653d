"""Tolpegin, Truex, Gursoy and Liu, "Data Poisoning Attacks Against Federated Learning Systems", ESORICS 2020."""

from typing import ClassVar

from torch import Tensor

from fl_core.contracts.backdoor import Trigger
from fl_core.contracts.probe import Probe
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor, ShareOption, SourceOption, TargetOption, TriggerOption


@register("none", "no", "off", "false")
class NoTrigger(Trigger):
    """Samples stay as they are and only their labels change, so success is measured on clean samples."""

    marks: ClassVar[bool] = False

    def pattern(self, data: Probe) -> State:
        return {}

    def stamp(self, x: Tensor, pattern: State) -> Tensor:
        return x


@register("targeted_label_flip")
class TargetedLabelFlip(Backdoor):
    """The attackers label every sample of one class as another (Tolpegin et al., 2020)."""

    target: TargetOption = 7
    source: SourceOption = 2
    poisoned_share: ShareOption = 1.0
    trigger: TriggerOption = NoTrigger()
