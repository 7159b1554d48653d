"""Search on validation data, then run the winner on fresh seeds."""

import os
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.launch import ClusterOptions, Launch
from orchestrator.search.candidates import Values, corners, searched
from orchestrator.search.engine import run_script
from orchestrator.search.objective import Objective
from orchestrator.search.optuna_search import OptunaSearch
from orchestrator.space.plan import Cell, feasible
from orchestrator.space.search_block import SearchBlock
from orchestrator.space.space import Space, SpaceSource, load_space
from orchestrator.store.searches import StoredSearch
from orchestrator.sweep import SweepOutcome, run_cells

_SHOWN = 5


@dataclass(frozen=True)
class SearchOutcome:
    best: dict[str, Any] | None
    """The winner's values of the searched settings; None if no candidate finished."""
    score: float | None
    """The winner's worst case of the metric. Having been selected, it is biased: report `final` instead."""
    candidates: tuple[dict[str, Any], ...]
    """The `settings`, `state`, `score` and `note` of each, in the order tried."""
    final: SweepOutcome | None
    """The winner on fresh seeds."""
    metric: str
    """The searched metric as `make_table` takes it for `final`, so on test data."""


def run_search(
    space: SpaceSource,
    out: str | os.PathLike[str] | None = None,
    *,
    data_dir: str | Path | None = None,
    download: bool = False,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    wait: bool = False,
    dashboard: bool = False,
    quiet: bool = False,
) -> SearchOutcome:
    """As `tailorbench search`. The arguments are those of `run_sweep`."""
    options = ClusterOptions(address, wait, dashboard)
    launch = Launch(load_space(space, overrides), out, data_dir, options, download=download, quiet=quiet)
    block = searched(launch.space)
    probes = checked_corners(launch, block)
    with launch.writing(), ExitStack() as cluster:
        search = OptunaSearch(launch, block, probes)
        journal = run_script(launch, search.script(), cluster, search)
        launch.display.say(_summary(journal, launch.folder.shown(journal.file)))
        shown = ("settings", "state", "score", "note")
        tried = tuple({key: getattr(candidate, key) for key in shown} for candidate in journal.candidates)
        if not journal.ranked:
            return SearchOutcome(None, None, tried, None, search.objective.on_test_data)
        best = journal.ranked[0]
        final = _with_final_seeds(launch.space, block, best.settings)
        outcome = run_cells(launch, final, launch.planner.cells(final))
        return SearchOutcome(best.settings, best.score, tried, outcome, search.objective.on_test_data)


def checked_corners(launch: Launch, block: SearchBlock) -> list[Cell]:
    """The cells at the corners of the search, once they have passed every check that needs no cluster."""
    cells = [cell for settings in corners(block) for cell in launch.cells_with(settings)]
    for cell in cells:
        if not cell.settings.validation_fraction:
            raise InputError(
                "validation_fraction = 0 is not allowed in a search, which never selects on test data: "
                "set it above 0, such as 0.1"
            )
        if cell.settings.seed in block.final_seeds:
            raise InputError(
                f"search: final_seeds holds {cell.settings.seed}, on which the search runs: use fresh ones"
            )
    if block.asha and block.asha.min_rounds >= (rounds := max(cell.settings.rounds for cell in cells)):
        raise InputError(f"search: min_rounds = {block.asha.min_rounds} is not allowed: it must be below {rounds=}")
    launch.check(feasible(cells))
    Objective(block.metric).check(launch, feasible(cells))
    return cells


def _with_final_seeds(space: Space, block: SearchBlock, settings: Values) -> Space:
    """The winner, as a plain grid over fresh seeds."""
    grids = [grid | {"seed": list(block.final_seeds)} for grid in space.sections.grid or ({},)]
    pinned = {key: value for key, value in space.pinned.items() if key != "seed"}
    return replace(space.with_cells({**space.sections.base, **settings}, grids), pinned=pinned)


def _summary(journal: StoredSearch, file: str) -> str:
    problems = Counter(f"{c.state}: {c.note}" for c in journal.candidates if c.state in ("infeasible", "failed"))
    lines = [f"Candidates: {journal.progress}; all are listed in {file}"]
    lines += [f"  {count} {problem}" for problem, count in problems.most_common(_SHOWN)]
    if best := list(dict.fromkeys(journal.ranking)):
        lines += [f"The best, by {journal.score_name}:", *(f"  {line}" for line in best[:_SHOWN])]
    return "\n".join(lines)
