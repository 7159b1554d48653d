"""Xie, Huang, Chen and Li, "DBA: Distributed Backdoor Attacks against Federated Learning", ICLR 2020."""

from itertools import product

from pydantic import Field
from torch import Tensor

from fl_core.contracts.poisoning import AttackingClient
from fl_core.contracts.probe import Probe
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor, ShareOption, TriggerOption
from fl_core.pieces.attacks.backdoors.patch import OnImages, white


@register("distributed")
class Distributed(OnImages):
    """Four white bars at the upper left. An attacker trains on its own bar, and the test has all (Xie et al., 2020).

    Fewer than four attackers share the bars out among them, so that none is left untrained. The defaults are the
    authors' for MNIST. On CIFAR-10 they have `length: 6` and `gap: 3`, and poison 5 of 64 samples.
    """

    length: int | None = Field(default=None, ge=1, description="a bar's pixels; default a seventh of the width")
    gap: int = Field(default=2, ge=0, description="pixels between bars")

    def fits(self, height: int, width: int) -> bool:
        return height >= 2 + self.gap and width >= 2 * self._length(width) + self.gap

    def pattern(self, data: Probe) -> State:
        x = data.samples.x
        bars, length = x.new_zeros((4, *x.shape[-2:])), self._length(x.shape[-1])
        for bar, (row, column) in zip(bars, product((0, 1 + self.gap), (0, length + self.gap)), strict=True):
            bar[row, column : column + length] = 1
        return {"bars": bars, "mask": bars.sum(dim=0), "values": white(x)}

    def stamp_in_training(self, x: Tensor, pattern: State, client: AttackingClient) -> Tensor:
        own = pattern["bars"][client.rank % 4 :: client.attackers]
        return self.stamp(x, {**pattern, "mask": own.sum(dim=0)})

    def _length(self, width: int) -> int:
        return self.length or max(round(width / 7), 2)


@register("dba")
class Dba(Backdoor):
    """Each attacker plants one part of the trigger. This is the paper's repeated, unscaled form (Xie et al., 2020)."""

    poisoned_share: ShareOption = 20 / 64
    trigger: TriggerOption = Distributed()
