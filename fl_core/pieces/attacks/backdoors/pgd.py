"""Wang et al., "Attack of the Tails: Yes, You Really Can Backdoor Federated Learning", NeurIPS 2020."""

from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import View
from fl_core.contracts.backdoor import Delivery
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.material.updates import Updates
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor, DeliveryOption
from fl_core.pieces.attacks.shared import usual_norm


@register("projected")
class Projected(Delivery):
    """Keeps the attacker's model within a ball round the server's, so that clipping spares it (Wang et al., 2020).

    A given radius holds after every local step. The default is known only once the honest clients have answered,
    and is applied then.
    """

    radius: float | None = Field(
        default=None, gt=0, description="ε, as a change of the model (lr times an update); default the honest median"
    )

    def constrain(self, update: Tensor, plan: State, lr: float) -> Tensor:
        return update if self.radius is None else Updates(update[None]).clipped(self.radius / lr).row(0)

    def send(self, rows: Tensor, plan: State, view: View) -> Tensor:
        lr = view.own_data.lr if view.own_data else 1
        radius = usual_norm(view) if self.radius is None else self.radius / lr
        return Updates(rows).clipped(radius).rows


@register("pgd")
class Pgd(Backdoor):
    """A backdoored update, projected onto a ball (Wang et al., 2020). The paper's poison is rare natural images."""

    delivery: DeliveryOption = (Projected(),)
