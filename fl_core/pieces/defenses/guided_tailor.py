"""GuidedTailor (ours). Yue et al., arXiv 2409.06474, also choose among rules."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from pydantic import Field

from fl_core.contracts.defense import Aggregate, Choice, Context
from fl_core.ground.registry import register
from fl_core.ground.state import with_part
from fl_core.material.updates import Updates
from fl_core.pieces.defenses.cone_filter import ConeFilter
from fl_core.pieces.game.pool import PoolDefense, Rules, labels, member_context
from fl_core.pieces.rules.mean import Mean
from fl_core.pieces.rules.spectral import Caf

_POOL = (Mean(), Caf(), ConeFilter())


@register("guided_tailor")
class GuidedTailor(PoolDefense):
    """Applies every rule of its pool to the received updates, and takes the step with the lowest public loss (ours).

    A rule's score is a running mean of its loss above the round's best. Choosing afresh in each round, or among
    rules that select few clients, overfits a small public set.
    """

    uses_public_data = True

    pool: Rules | Literal["paper64"] = Field(default=_POOL, description="the rules that propose steps")
    samples: int = Field(default=200, ge=1, description="public samples scored in a round, at most")
    max_step: float | None = Field(default=1, gt=0, description="bound on a step, in median norms of the updates")
    memory: float = Field(default=0.9, ge=0, lt=1, description="the share of a rule's past scores in its score")

    def apply(self, updates: Updates, context: Context) -> Aggregate:
        rules = tuple(dict.fromkeys(self.members))
        proposals = [rule.apply(updates, member_context(rule, context)) for rule in rules]
        steps = Updates(torch.stack([proposal.vector for proposal in proposals]))
        usable = np.isfinite(steps.norms)
        if self.max_step:
            steps = steps.clipped(self.max_step * float(np.median(updates.norms)))
        samples = context.probe.at_most(self.samples, context.rng)
        losses = np.where(usable, [context.probe.loss_after(step, samples) for step in steps.rows], np.inf)
        scores = losses
        state = dict(context.state)
        if self.memory and np.isfinite(losses).any():  # a round with no usable step says nothing of the rules
            scores = np.minimum(losses - losses.min(), 1)
            if "scores" in state:
                scores = self.memory * state["scores"].cpu().numpy() + (1 - self.memory) * scores
            state["scores"] = torch.from_numpy(scores)
        best = int(np.argmin(np.where(np.isfinite(losses), scores, np.inf)))
        for rule, proposal in zip(rules, proposals, strict=True):
            state = with_part(rule.label, proposal.state, state)
        choice = Choice(labels(rules), np.eye(len(rules))[best], best)
        return replace(proposals[best], vector=steps.row(best), state=state, choice=choice)
