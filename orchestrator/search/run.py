"""Search on validation data, then run the winner on fresh seeds."""

import os
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.analysis.metrics import DEFAULT_METRIC
from orchestrator.launch import ClusterOptions, Launch
from orchestrator.runtime.allocation import Allocation
from orchestrator.search.candidates import corners, searched, with_final_seeds
from orchestrator.search.feed import SearchFeed
from orchestrator.search.journal import Journal
from orchestrator.search.objective import Objective
from orchestrator.space.plan import Cell, feasible, title, varying_settings
from orchestrator.space.search_block import SearchBlock
from orchestrator.space.space import SpaceSource, load_space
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
    metric: str = DEFAULT_METRIC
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
        journal = Journal(launch.folder, launch.space, block, probes)
        feed = SearchFeed(launch, block, journal)
        if feed.unasked or feed.queued:
            launch.write_sources(probes)
            _search(launch, block, feed, probes, cluster.enter_context(launch.connected(feasible(probes))))
        listing = journal.listing(feed.candidates)
        ranked = listing.ranked
        for line in _summary(listing, launch.folder.shown(listing.file)):
            launch.display.say(line)
        tried = tuple({key: getattr(c, key) for key in ("settings", "state", "score", "note")} for c in feed.candidates)
        if not ranked:
            return SearchOutcome(None, None, tried, None)
        final = with_final_seeds(launch.space, block, ranked[0].settings)
        outcome = run_cells(launch, final, launch.planner.cells(final))
        return SearchOutcome(ranked[0].settings, ranked[0].score, tried, outcome, feed.objective.on_test_data)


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
    Objective(block).check(launch, feasible(cells))
    return cells


def _search(launch: Launch, block: SearchBlock, feed: SearchFeed, probes: list[Cell], allocation: Allocation) -> None:
    from orchestrator.runtime.tuning import run_session  # these import Ray, which must first be set up
    from orchestrator.search.scheduler import Halving

    setup = launch.setup(allocation, partial(title, keys=varying_settings(probes)), "search", set())
    setup = replace(setup, stepwise=block.asha is not None, headline=feed.objective.text)
    expected = feed.queued + feed.unasked * launch.cells_with(next(corners(block)))
    launch.display.say(f"{launch.space.name}: {feed.unasked} of {block.trials} candidates to try, on validation data")
    with launch.display.tracking(len(expected), sum(cell.settings.rounds for cell in expected)):
        run_session(setup, feed, partial(Halving, feed) if block.asha else None)


def _summary(listing: StoredSearch, file: str) -> list[str]:
    problems = Counter(f"{c.state}: {c.note}" for c in listing.candidates if c.state in ("infeasible", "failed"))
    best = list(dict.fromkeys(f"  {line}" for line in listing.ranking))
    return [
        f"Candidates: {listing.progress}; all are listed in {file}",
        *(f"  {count} {problem}" for problem, count in problems.most_common(_SHOWN)),
        *([f"The best, by {listing.score_name}:"] if best else []),
        *best[:_SHOWN],
    ]
