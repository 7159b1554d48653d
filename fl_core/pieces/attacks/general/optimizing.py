"""An attacker that optimises its rows in every round, against its own copy of the defence (ours).

Most defences have no derivative, so the true one runs forward and a surrogate backward, as in BPDA (Athalye, Carlini
and Wagner, ICML 2018).
"""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import Forgery, View, in_trial
from fl_core.contracts.defense import Aggregate
from fl_core.ground.registry import register
from fl_core.ground.state import State, part, with_part
from fl_core.pieces.attacks.composite import places_of, ranks_of
from fl_core.pieces.attacks.defense_copy import Attempt, DefenseCopy
from fl_core.pieces.attacks.general import plans
from fl_core.pieces.attacks.general.aimed import Aimed
from fl_core.pieces.attacks.general.goals import Errors, Fit, Goal, weakest_classes
from fl_core.pieces.attacks.general.ingredients import Ingredients, unit

_STAND_IN_SAMPLES, _SCORED_SAMPLES = 50, 200
_SURROGATE_STEPS, _FIRST_STRIDE = 3, 0.7
_MIRRORED_LENGTH, _MIRRORED_GAIN, _MIRRORED_ROUNDS = 3, 0.75, 5  # the gain is what it hopes for, of the attackers' due

Trials = Annotated[int, Field(ge=2, le=1000)]


@register("optimizing")
class Optimizing(Aimed):
    """Sends the rows that do the most harm after the server's step, found by gradient on a copy of the defence (ours).

    Each half of the attackers adds a push to a mix of honest updates. The push follows the harm's gradient, with the
    defence's weights held fixed, and the mix and the push's length are searched without gradients. The true defence
    judges every try. The copy has a memory of its own, and the attackers' samples in place of the public set. It looks
    only one round ahead, so it is at its best as the strike of `phased`.
    """

    revision: ClassVar[int] = 2

    harm: Literal["accuracy", "class", "backdoor"] = Field(default="accuracy", description="what it aims at")
    trials: Trials = Field(default=4, description="sets of updates tried in a round")
    last_trials: Trials | None = Field(default=None, description="those tried in the run's last round; default trials")
    reach: Annotated[float, Field(gt=0)] | None = Field(
        default=None, description="the longest push, in median honest norms; the copy may pass what the server rejects"
    )
    weakest: bool = Field(default=False, description="harm the classes that the model does worst on, and not victim")
    mirrored: bool = Field(
        default=False,
        description="try nothing on the copy, and let the halves of the attackers send opposite pushes. These cancel "
        "in what a defence measures, but not in its step if it trusts one half less",
    )

    @property
    def plants(self) -> bool:
        return self.harm == "backdoor"

    @property
    def needs_victims(self) -> bool:
        return self.harm == "class" and not self.weakest

    def craft(self, view: View) -> Forgery:
        found, state = self.ingredients(view), dict(view.state)
        samples = found.balanced(max(_STAND_IN_SAMPLES, 3 * found.own.network.classes))
        stand_in = replace(found.own, samples=samples, donors=[np.arange(len(samples))])
        own = replace(view, state=part("defense", state), public=stand_in)
        if self.harm == "class" and self.weakest and "victims" not in state:
            state["victims"] = weakest_classes(found.own, self.victim_count)
        search = _Search(found, DefenseCopy(in_trial(self, view.defense), own), self._goal(found, state), self.reach)
        if self.mirrored:
            state["push"] = push = search.blind(state.get("push"))
            sides = np.where(ranks_of(view) < (view.attackers or view.f) // 2, -1, 1)
            return Forgery(
                torch.outer(push.new_tensor(sides * (self.reach or _MIRRORED_LENGTH) * found.norm), push), state
            )

        trials = self.last_trials if self.last_trials and view.round == view.rounds else self.trials
        best = search.first(state["plan"].cpu().numpy() if "plan" in state else plans.OPENINGS[0])
        # With few trials in a round, the openings and the kinds of step take turns from round to round.
        openings = min(trials // 2, len(plans.OPENINGS))
        for index in range(1, trials):
            if index <= openings:
                tried = search.attempt(plans.OPENINGS[(view.round * openings + index) % len(plans.OPENINGS)], best.push)
            elif (index + view.round) % 3:
                tried = search.attempt(plans.changed(best.plan, view.rng), best.push)
            else:
                tried = search.turned(best)
            best = max(best, tried, key=lambda each: each.judged.harm)
        state["plan"] = torch.tensor(best.plan)
        return Forgery(best.judged.rows, with_part("defense", best.judged.state, state))

    def _goal(self, found: Ingredients, state: State) -> Goal:
        network = found.own.network
        if self.harm == "backdoor":  # a wrecked model has no backdoor, so the plain samples count too
            return Fit(network, [each for each in (found.marked, found.batch) if len(each)])
        if self.harm == "accuracy":
            return Errors(network, found.balanced(_SCORED_SAMPLES))
        victims = found.of_classes(state["victims"].tolist()) if self.weakest else found.victims
        return Errors(network, victims if len(victims) else found.batch)  # under a schedule they may hold none


@dataclass(frozen=True)
class _Try:
    plan: np.ndarray
    push: Tensor
    """A unit vector."""
    judged: Attempt
    aggregate: Tensor
    share: float
    """The attackers' weight in it."""


class _Search:
    """One round's."""

    def __init__(self, found: Ingredients, copy: DefenseCopy, goal: Goal, reach: float | None) -> None:
        self._found, self._view, self._goal, self._reach = found, found.view, goal, reach
        self._due = found.view.f / found.view.n
        self._outcomes: list[Aggregate] = []
        self._judge = copy.judge(self._harm_of)
        self._shapes: tuple[Tensor, Tensor] | None = None

    def attempt(self, plan: np.ndarray, push: Tensor) -> _Try:
        if self._shapes is None or self._shapes[0] is not push:
            self._shapes = push, plans.basis(self._found, push)
        plan, view = plans.within(plan, self._reach), self._view
        self._outcomes.clear()
        judged = self._judge(plans.rows(plan, self._shapes[1], view))
        outcome = self._outcomes[view.rng.integers(len(self._outcomes))]  # a defence that draws has several
        known = outcome.weights is not None and len(outcome.weights) == view.n
        share = float(np.asarray(outcome.weights)[places_of(view)].sum()) if known else self._due
        return _Try(plan, push, judged, outcome.vector, share)

    def first(self, plan: np.ndarray) -> _Try:
        """With the push that would serve best against the mean."""
        mean, effect = self._found.honest.mean, self._found.norm * min(self._reach or 1, 1) * self._due
        return self.attempt(plan, self._ascended(self._slope(mean), mean, effect))

    def blind(self, latest: Tensor | None) -> Tensor:
        """The push that would serve best if it were repeated in the next rounds. The copy is not asked."""
        view, mean = self._view, self._found.honest.mean
        rounds = min((view.rounds or view.round) - view.round + 1, _MIRRORED_ROUNDS)
        effect = self._found.norm * self._due * _MIRRORED_GAIN * rounds
        return self._ascended(self._slope(mean) if latest is None else latest, mean, effect)

    def turned(self, best: _Try) -> _Try:
        """Rows without weight would leave the surrogate flat, so they are taken to have their due."""
        effect = self._found.norm * plans.push_length(best.plan) * (best.share or self._due)
        return self.attempt(best.plan, self._ascended(best.push, best.aggregate - effect * best.push, effect))

    def _ascended(self, start: Tensor, rest: Tensor, effect: float) -> Tensor:
        """Gradient ascent over unit pushes, on a surrogate whose aggregate is `rest` plus `effect` times the push."""
        own = self._found.own

        def harm(push: Tensor) -> float:
            return self._goal.value(own.after(rest + effect * push))

        starts = [start, *(-unit(way) for way in self._goal.ways(own.after(rest), self._view.rng))]
        most, push = max(((harm(each), each) for each in starts), key=lambda pair: pair[0])
        stride = _FIRST_STRIDE
        for _ in range(_SURROGATE_STEPS):
            other = unit(push + stride * self._slope(rest + effect * push))
            if (amount := harm(other)) > most or push is start:  # the true defence has seen the start already
                most, push = amount, other
            else:
                stride /= 3
        return push

    def _slope(self, aggregate: Tensor) -> Tensor:
        """The server steps against its aggregate."""
        return -unit(self._goal.gradient(self._found.own.after(aggregate)))

    def _harm_of(self, outcome: Aggregate) -> float:
        self._outcomes.append(outcome)
        return self._goal.value(self._found.own.after(outcome.vector))
