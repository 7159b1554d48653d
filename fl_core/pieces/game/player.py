"""The options that RobustTailor and AttackTailor share, and the solver that they select."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fl_core.contracts.attack import CraftedAttack
from fl_core.ground.errors import InputError
from fl_core.ground.limits import MOST_STEPS
from fl_core.ground.options import Options
from fl_core.ground.registry import ByName
from fl_core.ground.state import State
from fl_core.pieces.game.equilibrium import equilibrium
from fl_core.pieces.game.exp3 import Bandit, play
from fl_core.pieces.game.payoff import Payoff

_LAMBDAS = {"rule_exploration", "attack_exploration", "rule_rate", "attack_rate"}
Attacks = Annotated[
    tuple[Annotated[CraftedAttack, ByName], ...], Field(min_length=1, description="the attacks in the game")
]


class Player(Options):
    attacks: Attacks
    solver: Literal["exp3", "exact"] = Field(default="exp3", description="the paper's Exp3, or linear programming")
    steps: int = Field(default=10, ge=1, le=MOST_STEPS, description="K, the Exp3 steps in one game")
    rule_exploration: float = Field(default=0.3, ge=0, le=1, description="λ₁")
    attack_exploration: float = Field(default=0.3, ge=0, le=1, description="λ₂")
    rule_rate: float = Field(default=0.3, ge=0, le=1e6, description="λ̃₁")
    attack_rate: float = Field(default=0.3, ge=0, le=1e6, description="λ̃₂")
    step_sizes: Literal["given", "lemma3"] = Field(default="given", description="lemma3 sets all four λ from K")
    loss: Literal["raw", "normalised"] = Field(
        default="raw",
        description="the distance L, or L / (L + the honest updates' spread), which is in [0, 1]",
    )
    simulate_every: int = Field(default=1, ge=1, description="rounds between games; the strategy is kept meanwhile")

    @model_validator(mode="after")
    def _no_idle_options(self) -> Self:
        changed = self.changed().keys()
        if self.solver == "exact" and (idle := changed & {*_LAMBDAS, "steps", "step_sizes"}):
            raise InputError(f"{', '.join(sorted(idle))} would have no effect with solver = exact")
        if self.step_sizes == "lemma3" and (idle := changed & _LAMBDAS):
            raise InputError(f"{', '.join(sorted(idle))} would have no effect with step_sizes = lemma3")
        return self

    def simulates_in(self, round: int, state: State) -> bool:
        return "strategy" not in state or (round - 1) % self.simulate_every == 0

    def solve(self, payoff: Payoff, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The strategies over the rules and over the attacks."""
        if self.solver == "exact":
            return equilibrium(payoff.matrix())
        rules, attacks = payoff.shape
        if self.step_sizes == "lemma3":
            server, adversary = Bandit.lemma3(rules, self.steps), Bandit.lemma3(attacks, self.steps)
        else:
            server = Bandit(rules, self.rule_exploration, self.rule_rate)
            adversary = Bandit(attacks, self.attack_exploration, self.attack_rate)
        return play(payoff, server, adversary, self.steps, rng)
