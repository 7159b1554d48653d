"""A candidate is one value for each searched setting. Its cells are the space's grid over those values."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

from fl_core.ground.errors import InputError
from orchestrator.space.plan import Cell
from orchestrator.space.search_block import Range, SearchBlock
from orchestrator.space.space import Space

CandidateState = Literal["running", "finished", "stopped", "infeasible", "failed"]

# Searching one of these would choose the exam instead of the answer.
_NOT_SEARCHABLE = ("seed", "validation_fraction", "variant")
_INSIDE = 0.382  # a point of a range that is hardly ever whole


@dataclass(eq=False)
class Candidate:
    point: dict[str, float | int]
    """As Optuna sees it: a number of each range, an index into each list."""
    settings: dict[str, Any]
    state: CandidateState = "running"
    score: float | None = None
    note: str | None = None
    cells: list[Cell] = field(default_factory=list)
    values: dict[str, float | None] = field(default_factory=dict)
    """The metric's last value in its cells that are done, by run id. None where a run has no such figure."""
    diverged: bool = False

    def means(self, values: Mapping[str, float | None]) -> list[float | None]:
        """For each point of the grid that has the figure, the mean over its seeds; None while one is not known."""
        points: dict[Any, list[str]] = defaultdict(list)
        for cell in self.cells:
            points[frozenset(item for item in cell.planned.labels.items() if item[0] != "seed")].append(cell.run_id)
        means: list[float | None] = []
        for ids in points.values():
            if not values.keys() >= set(ids):
                means.append(None)
            elif known := [value for run_id in ids if (value := values[run_id]) is not None]:
                means.append(fmean(known))
        return means

    def worst_case(self, values: Mapping[str, float | None], higher_is_better: bool = True) -> float | None:
        """The worst of the means that are known."""
        known = [mean for mean in self.means(values) if mean is not None]
        return (min if higher_is_better else max)(known, default=None)


def searched(space: Space) -> SearchBlock:
    """The space's search block, without the settings that `--set` pins."""
    if space.search is None:
        raise InputError(f"{space.name} has no search block: add one, or run the grid with `tailorbench run`")
    over = {key: values for key, values in space.search.over.items() if not space.pins(key)}
    if not over:
        raise InputError("search: --set pins every searched setting, so nothing is left to search")
    axes = {key for grid in space.grids() for key in grid}
    axes |= {key for grid in space.grids() for bundle in grid.get("variant", ()) for key in bundle}
    for key in over:
        if key in _NOT_SEARCHABLE:
            raise InputError(f"search: over: {key} is not allowed: search any setting but {', '.join(_NOT_SEARCHABLE)}")
        if key in axes:
            raise InputError(f"search: over: {key} is set under grid too: keep it in one of the two")
    return space.search.model_copy(update={"over": over})


def corners(block: SearchBlock) -> Iterator[dict[str, Any]]:
    """Settings that try each choice, and each range's ends and inside, so that a slip shows before Ray starts."""
    tried = {key: _tried(values) if isinstance(values, Range) else values for key, values in block.over.items()}
    first = {key: values[0] for key, values in tried.items()}
    yield first
    for key, values in tried.items():
        for value in values[1:]:
            yield first | {key: value}


def with_final_seeds(space: Space, block: SearchBlock, settings: Mapping[str, Any]) -> Space:
    """The winner, as a plain grid over fresh seeds."""
    seeds = {"seed": list(block.final_seeds)}
    grids = tuple(grid | seeds for grid in space.sections.grid or ({},))
    sections = space.sections.model_copy(update={"grid": grids, "search": None})
    pinned = {key: value for key, value in space.pinned.items() if key != "seed"}
    return replace(space, sections=sections, search=None, pinned=pinned).with_base(settings)


def _tried(values: Range) -> list[float]:
    inside = values.low + _INSIDE * (values.high - values.low)
    return [round(value) if values.integer else value for value in (inside, values.low, values.high)]
