"""Gu et al., "BadNets: Identifying Vulnerabilities in the Machine Learning Model Supply Chain", 2017."""

from fl_core.ground.registry import register
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor, ShareOption, TriggerOption
from fl_core.pieces.attacks.backdoors.patch import Patch


@register("badnets")
class BadNets(Backdoor):
    """A white patch on 20 of each 64 samples, as federated benchmarks run it (Gu et al., 2017)."""

    poisoned_share: ShareOption = 20 / 64
    trigger: TriggerOption = Patch()
