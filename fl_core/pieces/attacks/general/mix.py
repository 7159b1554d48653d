"""An update mixed from honest ones, their statistics and chosen directions (ours)."""

from dataclasses import replace
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import Forgery, View
from fl_core.contracts.poisoning import Preparation, RoundStart
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register
from fl_core.pieces.attacks.general.aimed import Aimed
from fl_core.pieces.attacks.general.goals import last_layer, sensitivity_gradient
from fl_core.pieces.attacks.general.implant import Detected, implant_push, require_hidden_unit
from fl_core.pieces.attacks.general.ingredients import Copied, Ingredients, Shape, unit

PUSHES = (
    *("sign", "noise", "fixed", "history", "parameters"),
    *("gradient", "victim_gradient", "rival_gradient", "relabeled", "backdoor", "sensitivity"),
    *("swapped", "exchanged"),
)
TERMS = ("cover", "mean", "spread", "signed_spread", *PUSHES, "implant")
_MEMORY, _SWAP_EVERY, _LESSONS = 0.95, 20, 10
_SENSITIVITY_MEMORY, _SENSITIVITY_EVERY = 0.9, 3  # it turns slowly, and costs four gradients


@register("mix")
class Mix(Aimed):
    """A sum of an honest update, the honest mean and spread, and pushes in chosen directions (ours).

    A push's number is its length in median honest norms, and a negative one turns it round. The server steps against
    an update, so a gradient lowers its loss. With `combined`, each attacker can send another mix.
    """

    cover: float = Field(default=0, description="times an honest update")
    copies: Copied = Field(
        default="random", description="which one; victim and rival are those most like that class's gradient"
    )
    mean: float = Field(default=0, description="times the honest mean")
    spread: float = Field(default=0, description="times the honest deviation, in each coordinate")
    signed_spread: float = Field(default=0, description="the same, with the sign of the honest mean")
    sign: float = Field(default=0, description="a push along the signs of the honest mean")
    noise: float = Field(default=0, description="a push in a new random direction")
    fixed: float = Field(default=0, description="a push along random signs that never change")
    history: float = Field(default=0, description="a push along a running mean of the honest means")
    parameters: float = Field(default=0, description="a push that shrinks the model's parameters")
    gradient: float = Field(default=0, description="a push along the gradient on the attackers' classes, evenly mixed")
    victim_gradient: float = Field(default=0, description="a push along the victim class's gradient")
    rival_gradient: float = Field(default=0, description="a push along the rival class's gradient")
    relabeled: float = Field(default=0, description="a push that teaches the victim class the rival's label")
    backdoor: float = Field(default=0, description="a push that teaches triggered samples the target's label")
    contrast: float = Field(
        default=0, ge=0, le=1, description="how far that push is cleared of what teaches plain samples that label"
    )
    sensitivity: float = Field(
        default=0,
        description="a push that lets a short step move the logits further, which prepares the strike of phased. The "
        "model must have a hidden layer",
    )
    swapped: float = Field(default=0, description="a push that swaps the labels within pairs of like classes")
    exchanged: float = Field(
        default=0,
        description="the same in the last layer alone, with the classes read from the honest means of its first ten "
        "rounds. It needs no samples, and works best from round 1",
    )
    shape: Shape = Field(
        default="plain",
        description="of the summed pushes: their signs times the honest deviation; their largest tenth; the tenth "
        "where honest updates are quietest beside them; their part inside or outside the honest updates' span; or "
        "their bare signs",
    )
    implant: float = Field(
        default=0,
        ge=0,
        description="a push that writes the weights of the least used hidden unit, so that it votes for the target "
        "on the samples that it detects. The model must be dense, with a hidden layer",
    )
    detects: Detected = Field(default="trigger", description="the samples that wake that unit")
    burst: float = Field(default=1, gt=0, description="times the implant's push, from `start` on")
    clamp: bool = Field(default=False, description="keep each coordinate within the honest range")
    length: Annotated[float, Field(gt=0)] | None = Field(
        default=None, description="rescale the result to so many median honest norms"
    )
    start: int = Field(
        default=1,
        ge=1,
        description="the first round of the attack; until then it is honest, or with an implant lets that sleep",
    )
    every: int = Field(default=1, ge=1, description="it attacks in one round of so many, and is honest between")

    @property
    def plants(self) -> bool:
        return bool(self.backdoor or (self.implant and self.detects == "trigger"))

    @property
    def uses_own_updates(self) -> bool:
        return self.copies == "own" or self.start > 1 or self.every > 1

    @property
    def needs_victims(self) -> bool:
        return bool(self.victim_gradient or self.relabeled or (self.cover and self.copies == "victim"))

    def changed(self) -> dict[str, Any]:
        """A mix that is told to send zeros keeps a term in its label, since the bare name is refused."""
        zeros = self.model_fields_set & {*TERMS} and not any(getattr(self, term) for term in TERMS)
        return dict(sorted((super().changed() | ({"mean": 0.0} if zeros else {})).items()))

    def check(self, n: int, f: int) -> None:
        if not self.model_fields_set & {*TERMS}:
            raise Infeasible(f"mix has no term, so it would send only zeros: give at least one of {', '.join(TERMS)}")

    def prepare(self, start: RoundStart) -> Preparation:
        if self.implant and "units" not in start.state:
            require_hidden_unit(start.own_data)
        if self.sensitivity and not last_layer(start.own_data.network.layout):
            raise Infeasible("mix: sensitivity needs a model with a hidden layer. A linear one's cannot be changed")
        return super().prepare(start)

    def craft(self, view: View) -> Forgery:
        state = dict(view.state)
        if self.history:
            state["history"] = torch.lerp(view.honest.mean, state.get("history", view.honest.mean), _MEMORY)
        if self.fixed and "signs" not in state:
            state["signs"] = view.honest.mean.new_tensor(view.rng.choice([-1.0, 1.0], view.honest.d))
        if self.exchanged and (heard := int(state.get("heard", 0))) < _LESSONS:
            state |= {"lessons": view.honest.mean + state.get("lessons", 0), "heard": torch.tensor(heard + 1)}
        found = self.ingredients(replace(view, state=state))
        if self.sensitivity and ("sensitivity" not in state or view.round % _SENSITIVITY_EVERY == 1):
            fresh = -unit(sensitivity_gradient(found.own, found.batch, view.rng))
            state["sensitivity"] = torch.lerp(fresh, state.get("sensitivity", fresh), _SENSITIVITY_MEMORY)
        if self.swapped and ("swapped" not in state or view.round % _SWAP_EVERY == 1):
            state["swapped"] = found.swap()
        row, awake = view.honest.mean * self.mean, view.round >= self.start
        if view.round % self.every or not (awake or self.implant):
            return Forgery(found.covers("own"), state)
        if self.implant:
            length = self.implant * found.norm * (self.burst if awake else 1)
            push, kept = implant_push(found, self.detects, self.target, length, awake)
            row, state = row + push, {**state, **kept}
        return Forgery(self._rows(found, row), state)

    def _rows(self, found: Ingredients, row: Tensor) -> Tensor:
        honest = found.honest
        if self.spread or self.signed_spread:
            row += honest.std * (self.spread + self.signed_spread * honest.mean.sign())
        if pushes := [name for name in PUSHES if getattr(self, name)]:
            push = sum(getattr(self, name) * unit(found.direction(name, self.contrast)) for name in pushes)
            row += found.norm * found.shaped(torch.as_tensor(push), self.shape)
        rows = row + self.cover * found.covers(self.copies) if self.cover else row.expand(found.view.f, -1)
        if self.clamp:
            rows = rows.clamp(honest.rows.amin(dim=0), honest.rows.amax(dim=0))
        if self.length is None:
            return rows
        return torch.stack([unit(each) for each in rows]) * (self.length * found.norm)
