"""A pool of rules, as an option of a defence or an attack."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fl_core.contracts.defense import AS_ITS_RULES, Context, Defense, Rule
from fl_core.ground.errors import Infeasible, InputError
from fl_core.ground.options import Options
from fl_core.ground.registry import ByName, Component, resolve
from fl_core.ground.state import part
from fl_core.ground.streams import stream
from fl_core.pieces.rules.comed import Comed
from fl_core.pieces.rules.krum import Krum

Rules = Annotated[tuple[Annotated[Rule, ByName], ...], Field(min_length=1)]
PAPER_POOL = (Krum(), Comed())


class Pooled(Options):
    pool: Rules | Literal["paper64"] = Field(default=PAPER_POOL, description="the rules, or the paper's pool of 64")
    pool_seed: int = Field(default=0, ge=0, description="draws the ℓp norms of paper64")

    @model_validator(mode="after")
    def _no_idle_seed(self) -> Self:
        if self.pool_seed and self.pool != "paper64":
            raise InputError("pool_seed would have no effect without pool = paper64")
        return self

    @property
    def members(self) -> tuple[Rule, ...]:
        return pool_of_64(self.pool_seed) if isinstance(self.pool, str) else self.pool

    def implied_parts(self) -> Iterator[Component]:
        """The pieces behind a pool that is given by name."""
        if self.pool == "paper64":
            for rule in dict.fromkeys(self.members):
                yield from rule.parts()

    def check_members(self, n: int, f: int) -> None:
        for rule in self.members:
            try:
                rule.check(n, f)
            except Infeasible as error:
                raise Infeasible(f"in the pool, {error}") from None


class PoolDefense(Pooled, Defense):
    """A defence that chooses among the rules of its pool."""

    weighting = AS_ITS_RULES

    def parts(self) -> Iterator[Component]:
        yield from super().parts()
        yield from self.implied_parts()

    def check(self, n: int, f: int) -> None:
        self.check_members(n, f)


@lru_cache(maxsize=16)
def pool_of_64(seed: int) -> tuple[Rule, ...]:
    """16 each of Krum, Comed, the geometric median and Bulyan's 4 × 4 forms, with p drawn from 1 to 16.

    A norm means nothing to a coordinate-wise rule, so Comed's 16 members are identical.
    """
    krum, geomed, bulyan = stream(seed, "pool").integers(1, 17, size=(3, 16)).tolist()
    phases = ("krum", "comed", "trimmed_mean", "geomed")
    forms = [(selection, final) for selection in phases for final in phases]
    specs = [
        *({"name": "krum", "p": p} for p in krum),
        *["comed"] * 16,
        *({"name": "geomed", "p": p} for p in geomed),
        *(
            {"name": "bulyan", "selection": selection, "final": final, "p": p}
            for (selection, final), p in zip(forms, bulyan, strict=True)
        ),
    ]
    return tuple(resolve(Rule, spec) for spec in specs)


@lru_cache(maxsize=64)
def labels(pieces: tuple[Component, ...]) -> tuple[str, ...]:
    return tuple(piece.label for piece in pieces)


def member_context(rule: Rule, context: Context) -> Context:
    """`context` as a member of a pool sees it: with that member's own memory."""
    return replace(context, state=part(rule.label, context.state))
