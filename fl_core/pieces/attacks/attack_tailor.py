"""Xie, Pethick, Ramezani-Kebrya and Cevher, "Mixed Nash for Robust Federated Learning", TMLR 2024."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, cast

import torch
from pydantic import Field

from fl_core.contracts.attack import Attack, Forgery, View
from fl_core.contracts.defense import Defense, Rule
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import Component, register
from fl_core.ground.state import nest
from fl_core.pieces.attacks.defense_copy import DefenseCopy
from fl_core.pieces.attacks.reverse import PAPER_ATTACKS
from fl_core.pieces.attacks.stochastic import draw_and_craft
from fl_core.pieces.game.payoff import Payoff
from fl_core.pieces.game.player import Attacks, Player
from fl_core.pieces.game.pool import PAPER_POOL, Pooled, Rules, pool_of_64
from fl_core.pieces.rules.mean import Mean


@register("attack_tailor")
class AttackTailor(Player, Attack):
    """Draws its attack from the game, simulated on the true honest updates (Xie et al., Algorithm 5)."""

    attacks: Attacks = PAPER_ATTACKS
    pool: Rules | Literal["paper64", "actual"] = Field(
        default="actual", description="the rules that it expects; actual: those in use. The paper has [krum, comed]"
    )

    def parts(self) -> Iterator[Component]:
        yield from super().parts()
        if self.pool == "paper64":
            yield from Pooled(pool="paper64").implied_parts()

    def check(self, n: int, f: int) -> None:
        for attack in self.attacks:
            attack.check(n, f)

    def check_target(self, defense: Defense, n: int, assumed_f: int) -> None:
        try:
            if rules := self._rules(defense):
                Pooled(pool=rules).check_members(n, assumed_f)
        except Infeasible as error:
            raise Infeasible(f"attack_tailor: {error}") from None

    def craft(self, view: View) -> Forgery:
        if self.simulates_in(view.round, view.state):
            _, attacks = self.solve(self._payoff(view), view.rng)
            view = replace(view, state={**view.state, "strategy": torch.from_numpy(attacks)})
        return draw_and_craft(self.attacks, view.state["strategy"].cpu().numpy(), view)

    def _payoff(self, view: View) -> Payoff:
        rules, server = self._rules(view.defense), view.as_server()
        if view.defense and not rules:  # the game has one row, for the whole defence
            copy = DefenseCopy(view.defense, replace(view, state={}))
            rules = (cast(Rule, copy.defense),)
            server = replace(server, state=nest(copy.defense.label, copy.context.state))
        return Payoff(rules, self.attacks, view, server, normalised=self.loss == "normalised")

    def _rules(self, defense: Defense | None) -> tuple[Rule, ...]:
        """Empty for a defence that is neither a rule nor a pool."""
        if self.pool != "actual":
            return pool_of_64(0) if self.pool == "paper64" else self.pool
        if defense is None:
            return PAPER_POOL
        if isinstance(defense, Pooled):
            return defense.members
        if isinstance(defense, Rule):
            return (defense,)
        unreached = defense.omniscient or defense.name in ("server_only", "local_only")
        return (Mean(),) if unreached else ()
