"""Run the cells of a grid that are not yet in its results folder."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.analysis.wording import counted
from orchestrator.launch import ClusterOptions, Launch
from orchestrator.space.plan import Cell, feasible, title, varying_settings
from orchestrator.space.space import Space, SpaceSource, load_space
from orchestrator.store.manifest import Manifest
from orchestrator.store.migration import migrated_labels
from orchestrator.store.results import Results, load_results
from orchestrator.store.rewriting import unpack


@dataclass(frozen=True)
class SweepOutcome:
    """The run ids of a sweep's cells, by what this call did with them."""

    out: str
    ran: tuple[str, ...]
    already_done: tuple[str, ...]
    failed: tuple[str, ...]
    """Those of `ran` that raised; `results.runs` has each one's error."""
    infeasible: tuple[str, ...]

    @property
    def results(self) -> Results:
        return load_results(self.out)


class Queue:
    """Feeds a session the cells of a grid, in order."""

    def __init__(self, cells: list[Cell]) -> None:
        self._cells = iter(cells)
        self.failed: list[str] = []

    def next_cell(self) -> Cell | None:
        return next(self._cells, None)

    def ended(self, cell: Cell, run: dict[str, Any]) -> None:
        if run["status"] == "failed":
            self.failed.append(cell.run_id)


def run_sweep(
    space: SpaceSource,
    out: str | os.PathLike[str] | None = None,
    *,
    data_dir: str | Path | None = None,
    download: bool = False,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    rerun: bool = False,
    wait: bool = False,
    dashboard: bool = False,
    quiet: bool = False,
) -> SweepOutcome:
    """As `tailorbench run`. `space` is a file, a shipped name or a mapping; `overrides` are the pairs of `--set`.

    Bad input raises `InputError` before Ray starts. If Ray is already connected, that cluster is used.
    """
    options = ClusterOptions(address, wait, dashboard)
    launch = Launch(load_space(space, overrides), out, data_dir, options, download=download, quiet=quiet)
    if launch.space.search:
        raise InputError(f"{launch.space.name} has a search block: run it with `tailorbench search`")
    cells = launch.planner.cells(launch.space)
    launch.check(feasible(cells))
    with launch.writing():
        return run_cells(launch, launch.space, cells, rerun=rerun)


def run_cells(launch: Launch, space: Space, cells: list[Cell], *, rerun: bool = False) -> SweepOutcome:
    runnable = feasible(cells)
    stored = launch.done(runnable)
    manifest = launch.write_manifest(space, cells, rerun=stored if rerun else ())
    done = stored - manifest.reruns.keys() - launch.lacking_models(stored)
    # Trials of one size follow each other, so that their actors can be reused.
    pending = sorted((cell for cell in runnable if cell.run_id not in done), key=lambda c: c.settings.clients)
    for line in summary(space, cells, len(pending)):
        launch.display.say(line)
    queue = Queue(pending)
    if pending:
        if note := _earlier_defaults_note(manifest):
            launch.display.say(note)
        unpack(launch.folder, [cell.run_id for cell in pending])
        with launch.connected(pending) as allocation:
            from orchestrator.runtime.tuning import run_session

            setup = launch.setup(allocation, partial(title, keys=varying_settings(cells)), "grid", stored)
            for cell in runnable:
                if rerun or cell.run_id in done:
                    setup.records.drop_checkpoint(cell.run_id)
            with launch.display.tracking(len(pending), sum(cell.settings.rounds for cell in pending)):
                run_session(setup, queue)
    return SweepOutcome(
        out=launch.folder.location,
        ran=tuple(cell.run_id for cell in pending),
        already_done=tuple(cell.run_id for cell in runnable if cell.run_id in done),
        failed=tuple(queue.failed),
        infeasible=tuple(cell.run_id for cell in cells if cell.planned.infeasible),
    )


def summary(space: Space, cells: list[Cell], pending: int) -> list[str]:
    """How many cells there are of each kind, and why any are infeasible."""
    unique = {cell.run_id: cell.planned.infeasible for cell in cells}
    reasons = Counter(reason for reason in unique.values() if reason)
    done = len(unique) - pending - reasons.total()
    lines = [
        f"{space.name}: {counted(len(unique), 'cell')}; {pending} to run, {done} done, {reasons.total()} infeasible"
    ]
    return lines + [f"  infeasible, {count} cell(s): {reason}" for reason, count in reasons.most_common(20)]


def _earlier_defaults_note(manifest: Manifest) -> str | None:
    """Why a space that was run here under an earlier release starts again, and how to go on with its runs instead."""
    earlier = {cell.place for cell in manifest.earlier}
    twins = [(cell.labels, migrated_labels(cell.labels)) for cell in manifest.cells] if earlier else []
    twins = [(now, then) for now, then in twins if frozenset(then.items()) in earlier]
    spelled = sorted({f"{key}={label}" for now, then in twins for key, label in then.items() - now.items()})
    if not spelled:
        return None
    return (
        f"{len(twins)} cell(s) were planned here before some defaults changed, and are other runs now. Their earlier "
        f"results stay, and tables show them apart. To go on with those, spell out: {', '.join(spelled)}"
    )
