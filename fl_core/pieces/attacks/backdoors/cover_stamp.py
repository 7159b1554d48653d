"""A backdoor inside copies of honest updates (ours)."""

from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import View
from fl_core.contracts.backdoor import Delivery
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.material.updates import Updates
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor, DeliveryOption, ShareOption
from fl_core.pieces.attacks.shared import random_covers, usual_norm


@register("hidden")
class Hidden(Delivery):
    """Each attacker copies another honest update, and adds its poisoned one, cut short (ours)."""

    length: float = Field(default=0.5, gt=0, description="the poison's greatest norm, in median honest norms")

    def send(self, rows: Tensor, plan: State, view: View) -> Tensor:
        return random_covers(view) + Updates(rows).clipped(self.length * usual_norm(view)).rows


@register("cover_stamp")
class CoverStamp(Backdoor):
    """Copies of honest updates, each with a short step on a wholly poisoned batch added (ours)."""

    poisoned_share: ShareOption = 1.0
    delivery: DeliveryOption = (Hidden(),)
