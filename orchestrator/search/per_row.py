"""Gives each defence of a grid its own best settings on validation data, then runs the grid with them."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import inf, prod
from pathlib import Path
from typing import Any

from fl_core.ground.errors import InputError
from fl_core.ground.options import normal_key
from fl_core.ground.registry import label_of, spec_of
from orchestrator.launch import ClusterOptions, Launch
from orchestrator.search.candidates import Candidate, Values
from orchestrator.search.engine import run_script, winners
from orchestrator.search.objective import Objective
from orchestrator.space.plan import Cell, feasible, varying_settings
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
    rows, crossed = defaultdict(list), len({cell.settings.defense for cell in cells}) > 1
    for cell in cells:
        rows[_row_name(cell, crossed)].append(cell)
    taken = {cell.settings.seed for cell in cells}
    fresh = [seed for seed in range(_FIRST_SEED, _FIRST_SEED + seeds + len(taken)) if seed not in taken][:seeds]
    contests = {name: found for name, own in rows.items() if (found := _candidates(own, tried, fresh))}
    firsts = [{**case, **each.settings} for own in contests.values() for each in own for case in (each.cases or ())[:1]]
    probes = [cell for first in firsts for cell in launch.planner.cells(loaded.with_cells(first))]
    objective = Objective(metric)
    launch.check(feasible(probes or cells))
    objective.check(launch, feasible([*probes, *cells]))
    with launch.writing(), ExitStack() as cluster:
        won = run_script(launch, winners("Tuning", contests, partial(_merit, objective)), cluster)
        best = {name: dict(winner.settings) for name, winner in won.items()}
        for name, chosen in best.items():
            if len(contests[name]) > 1 and objective.score(won[name]) is None:
                raise InputError(f"{name} cannot be tuned, since none of its runs has a {objective.name}")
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


def _cases(cells: list[Cell]) -> list[tuple[dict[str, Any], list[int]]]:
    """The cells' settings without the seed, each with its seeds."""
    cases: dict[str, tuple[dict[str, Any], list[int]]] = {}
    for cell in cells:
        case = {key: value for key, value in spec_of(cell.settings).items() if key != "seed"}
        cases.setdefault(repr(case), (case, []))[1].append(cell.settings.seed)
    return list(cases.values())


def _candidates(cells: list[Cell], over: Mapping[str, list[Any]], seeds: list[int]) -> list[Candidate]:
    """Each combination of the values that apply to a row. None for a row that cannot run."""
    keys, first = [key for key in over if all(_applies(key, cell) for cell in cells)], cells[0].settings
    metrics = [*spec_of(first.metrics), *["class_accuracy"] * first.task.has_classes]
    cases = [
        {"validation_fraction": _VALIDATION_FRACTION} | case | {"metrics": metrics, "seed": seed}
        for case, _ in _cases([cell for cell in cells if not cell.planned.infeasible])
        for seed in seeds
    ]
    combinations = product(*(over[key] for key in keys)) if cases else ()
    return [Candidate(dict(zip(keys, values, strict=True)), cases) for values in combinations]


def _merit(objective: Objective, candidate: Candidate) -> tuple[int, float]:
    """A candidate loses to one that finishes more of the row's cases."""
    score, sign = objective.score(candidate), 1 if objective.higher_is_better else -1
    return sum(not run.error for run in candidate.runs.values()), -inf if score is None else sign * score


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
