"""An attack on FLTrust that needs none of the server's samples (ours)."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from fl_core.contracts.attack import Attack, Forgery, View
from fl_core.ground.registry import register
from fl_core.pieces.attacks.shared import usual_norm

_UNTRUSTED = 1e-3  # a weight below this share of the greatest is rounding
_RIDGE = 0.05  # clients with the same classes send nearly the same direction


@register("fltrust_inferred")
class FlTrustInferred(Attack):
    """Reads the server's own update off its last step, and hides the reversed honest mean behind it (ours).

    FLTrust's step is a sum of the updates' directions, each weighted by its cosine with the server's update. Whoever
    saw those updates can solve for the cosines, and so learns more of the server's update the more clients there are.
    It remembers one round's updates.
    """

    cover: float = Field(default=1.4, ge=0, description="the estimate's length, where the reversed mean has 1")
    memory: float = Field(default=0.8, ge=0, lt=1, description="the share of its estimate that it keeps in each round")

    def craft(self, view: View) -> Forgery:
        estimate = view.state.get("estimate", torch.zeros_like(view.honest.mean))
        if view.previous is not None and view.state and view.state["round"] == view.round - 1:
            estimate = torch.lerp(_favoured(view.state["directions"], view.previous), estimate, self.memory)
        sent = _unit(self.cover * _unit(estimate) - _unit(view.honest.mean))
        # The attackers stand as one row with their joint weight, so the estimate leans on what has earned them trust.
        directions = torch.cat([_unit(view.honest.rows), sent[None]])
        state = {"estimate": estimate, "directions": directions, "round": torch.tensor(view.round)}
        return Forgery(usual_norm(view) * sent, state)


def _favoured(directions: Tensor, step: Tensor) -> Tensor:
    """The direction whose cosines with the trusted rows are in proportion to their weights in `step`."""
    gram, products = (each.cpu().double().numpy() for each in (directions @ directions.T, directions @ _unit(step)))
    weights = np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), products)
    trusted = np.flatnonzero(weights > _UNTRUSTED * np.abs(weights).max())
    factors = np.zeros(len(gram))
    factors[trusted] = np.linalg.solve(gram[np.ix_(trusted, trusted)] + _RIDGE * np.eye(len(trusted)), weights[trusted])
    return _unit(torch.as_tensor(factors).to(directions) @ directions)


def _unit(rows: Tensor) -> Tensor:
    return normalize(rows, dim=-1, eps=1e-30)
