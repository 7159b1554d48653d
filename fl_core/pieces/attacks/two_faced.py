"""An attack on defences that judge direction and length apart (ours)."""

from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from fl_core.contracts.attack import CraftedAttack, View
from fl_core.ground.registry import register
from fl_core.pieces.attacks.shared import usual_norm


@register("two_faced")
class TwoFaced(CraftedAttack):
    """One attacker sends a true direction, far too long. The others send a false one of the usual length (ours)."""

    scale: float = Field(default=100, gt=0, description="multiplies the honest update that the first one copies")

    def craft(self, view: View) -> Tensor:
        honest = view.honest
        rows = (normalize(honest.mean, dim=0) * -usual_norm(view)).repeat(view.f, 1)
        rows[0] = self.scale * honest.row(0)
        return rows
