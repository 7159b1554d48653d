"""Gives each defence of a grid its own best settings on validation data, then runs the grid with them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import inf, prod
from pathlib import Path
from statistics import fmean
from typing import Any

from fl_core.ground.errors import InputError
from fl_core.ground.options import normal_key
from fl_core.ground.registry import label_of, spec_of
from orchestrator.analysis.cells import grouped
from orchestrator.launch import ClusterOptions, Launch
from orchestrator.search.choosing import Contest, Values, ranked
from orchestrator.search.objective import Objective
from orchestrator.search.stages import Outcome, run_script
from orchestrator.space.plan import Cell, feasible, varying_settings
from orchestrator.space.search_block import SearchBlock
from orchestrator.space.space import SpaceSource, load_space
from orchestrator.sweep import SweepOutcome, run_cells

_FIRST_SEED, _VALIDATION_FRACTION, _MOST_CANDIDATES = 1000, 0.1, 1000


@dataclass(frozen=True)
class TuningOutcome:
    best: dict[str, dict[str, Any]]
    """The chosen values, by row."""
    final: SweepOutcome
    metric: str
    """The tuned metric as `make_table` takes it for `final`."""


def run_tuning(
    space: SpaceSource,
    over: Mapping[str, Sequence[Any]],
    out: str | os.PathLike[str] | None = None,
    *,
    metric: str = "validation_accuracy",
    seeds: int = 1,
    data_dir: str | Path | None = None,
    download: bool = False,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    wait: bool = False,
    dashboard: bool = False,
    quiet: bool = False,
) -> TuningOutcome:
    """As `tailorbench tune`. `over` maps a setting or option to the values to try; the rest is as in `run_sweep`."""
    loaded, options = load_space(space, overrides), ClusterOptions(address, wait, dashboard)
    out = out or Path("results", f"{loaded.name}-tuned")
    launch = Launch(loaded, out, data_dir, options, download=download, quiet=quiet)
    cells, tried = launch.planner.cells(loaded), {normal_key(key): list(values) for key, values in over.items()}
    _check(tried, cells, seeds)
    rows = grouped(cells, partial(_row_name, crossed=len({cell.settings.defense for cell in cells}) > 1))
    taken = {cell.settings.seed for cell in cells}
    fresh = [seed for seed in range(_FIRST_SEED, _FIRST_SEED + seeds + len(taken)) if seed not in taken][:seeds]
    contests = [_contest(name, own, tried, fresh) for name, own in rows.items() if _runnable(own)]
    probes = [
        cell
        for contest in contests
        for each in contest.candidates
        for cell in launch.planner.cells(loaded.with_cells({**contest.trials[0], **each}))
    ]
    objective = Objective(SearchBlock.model_construct(over={}, metric=metric, goal="maximize"))
    launch.check(feasible(probes or cells))
    objective.check(launch, feasible([*probes, *cells]))
    with launch.writing(), ExitStack() as cluster:
        rankings = run_script(launch, ranked("Tuning", contests, partial(_worst_case, objective)), cluster)
        best = {contest.name: dict(ranking[0].settings) for contest, ranking in zip(contests, rankings, strict=True)}
        for name, chosen in best.items():
            launch.display.say(f"{name}: {', '.join(_phrase(key, each, tried[key]) for key, each in chosen.items())}")
        grids = [grid for name, own in rows.items() for grid in _final_grids(name, own, best.get(name, {}))]
        final = loaded.with_cells({}, grids)
        return TuningOutcome(best, run_cells(launch, final, launch.planner.cells(final)), objective.on_test_data)


def _check(over: Mapping[str, list[Any]], cells: list[Cell], seeds: int) -> None:
    if not over or not all(over.values()):
        raise InputError("there is nothing to tune: give values, as in --over lr=0.01,0.03,0.1")
    if (count := prod(map(len, over.values()))) > _MOST_CANDIDATES or not 1 <= seeds <= 100:
        raise InputError(f"{count} candidates on {seeds} seed(s): the limits are {_MOST_CANDIDATES}, and 1 to 100")
    for key in over:
        if key.partition(".")[0] in ("attack", "seed", "validation_fraction") or key == "defense":
            raise InputError(f"--over {key} is not allowed: tune a setting or an option of the defence")
        if key in varying_settings(cells):
            raise InputError(f"--over {key}: it is an axis of the grid too, so pin it with --set or take it out")
        if not any(_applies(key, cell) for cell in cells):
            raise InputError(f"--over {key}: no cell has that option")


def _applies(key: str, cell: Cell) -> bool:
    setting, _, option = key.partition(".")
    return not option or option in getattr(type(getattr(cell.settings, setting, None)), "model_fields", ())


def _row_name(cell: Cell, crossed: bool) -> str:
    variant, defense = cell.planned.variant, cell.settings.defense.label
    if variant and crossed and "defense" not in cell.planned.variant_keys:
        return f"{defense} / {variant}"
    return variant or defense


def _runnable(cells: list[Cell]) -> list[Cell]:
    return [cell for cell in cells if not cell.planned.infeasible]


def _cases(cells: list[Cell]) -> list[tuple[dict[str, Any], list[int]]]:
    """The cells' settings without the seed, each with its seeds."""
    alike = grouped(cells, lambda cell: repr(_unseeded(cell)))
    return [(_unseeded(own[0]), [cell.settings.seed for cell in own]) for own in alike.values()]


def _unseeded(cell: Cell) -> dict[str, Any]:
    return {key: value for key, value in spec_of(cell.settings).items() if key != "seed"}


def _contest(name: str, cells: list[Cell], over: Mapping[str, list[Any]], seeds: list[int]) -> Contest:
    keys, first = [key for key in over if all(_applies(key, cell) for cell in cells)], cells[0].settings
    candidates = [dict(zip(keys, values, strict=True)) for values in product(*(over[key] for key in keys))]
    metrics = [*spec_of(first.metrics), *["class_accuracy"] * first.task.has_classes]
    trials = [
        {"validation_fraction": _VALIDATION_FRACTION} | case | {"metrics": metrics, "seed": seed}
        for case, _ in _cases(_runnable(cells))
        for seed in seeds
    ]
    return Contest(name, candidates, trials)


def _worst_case(objective: Objective, trials: Sequence[Values], outcomes: list[Outcome]) -> float:
    """Over the row's cases, of the mean over seeds. A candidate that cannot finish one of them loses."""
    if any(outcome.problem for outcome in outcomes):
        return -inf
    cases = grouped(zip(trials, outcomes, strict=True), lambda pair: repr({**pair[0], "seed": None}))
    values = [[objective.last(outcome.recorded) for _, outcome in case if outcome.recorded] for case in cases.values()]
    means = [fmean(known) for case in values if (known := [value for value in case if value is not None])]
    return min(((1 if objective.higher_is_better else -1) * mean for mean in means), default=-inf)


def _phrase(key: str, value: Any, tried: list[Any]) -> str:
    numbers = len(tried) > 2 and all(isinstance(each, int | float) for each in tried)
    at_edge = numbers and value in (min(tried), max(tried))
    return f"{key}={label_of(value)}" + " (at the edge of those tried)" * at_edge


def _final_grids(name: str, cells: list[Cell], chosen: Values) -> list[dict[str, Any]]:
    first, keys = cells[0].settings, ("defense", *cells[0].planned.variant_keys)
    fixed = [key for key in keys if all(getattr(cell.settings, key) == getattr(first, key) for cell in cells)]
    bundle = {"label": name, **{key: spec_of(getattr(first, key)) for key in fixed if key != "seed"}, **chosen}
    return [
        {"variant": [bundle], "seed": seeds} | {key: [value] for key, value in case.items() if key not in bundle}
        for case, seeds in _cases(cells)
    ]
