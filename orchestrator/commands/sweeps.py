"""`run`, `search`, `tune` and `plan`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import orchestrator
from fl_core.ground.errors import InputError

if TYPE_CHECKING:
    from orchestrator.launch import Launch
    from orchestrator.store.results import Results
    from orchestrator.sweep import SweepOutcome

SpaceArgument = Annotated[str, typer.Argument(metavar="SPACE", help="A YAML file, or a shipped name (see list).")]
Out = Annotated[
    str | None, typer.Option(metavar="DIR", help="The results folder, or s3://...", show_default="results/<name>")
]
DataDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", envvar="TAILORBENCH_DATA", help="Data in torchvision's layout.", show_default="data"),
]
Download = Annotated[bool, typer.Option("--download", help="Fetch missing data sets and pretrained models.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Pin a setting, such as rounds=200 or resources.max_concurrent=1."),
]
Address = Annotated[str | None, typer.Option(metavar="ADDR", help="Join a Ray cluster: HOST:PORT, or auto.")]
Rerun = Annotated[bool, typer.Option("--rerun", help="Run finished cells again too.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for an autoscaling cluster where a trial does not yet fit.")]
Dashboard = Annotated[bool, typer.Option("--dashboard", help="Start Ray's dashboard, on loopback.")]


def run(
    space: SpaceArgument,
    out: Out = None,
    data_dir: DataDir = None,
    download: Download = False,
    pairs: Set = None,
    address: Address = None,
    rerun: Rerun = False,
    wait: Wait = False,
    dashboard: Dashboard = False,
) -> None:
    """Run the cells of a search space that are missing or failed."""
    options = _shared_options(data_dir, download, pairs, address, wait, dashboard)
    outcome = orchestrator.run_sweep(space, out, rerun=rerun, **options)
    conclude(outcome, explained=all(pair.startswith("resources.") for pair in pairs or ()))


def search(
    space: SpaceArgument,
    out: Out = None,
    data_dir: DataDir = None,
    download: Download = False,
    pairs: Set = None,
    address: Address = None,
    wait: Wait = False,
    dashboard: Dashboard = False,
) -> None:
    """Search settings with Optuna on validation data, then run the winner on fresh seeds."""
    options = _shared_options(data_dir, download, pairs, address, wait, dashboard)
    outcome = orchestrator.run_search(space, out, **options)
    failed = sum(candidate["state"] == "failed" for candidate in outcome.candidates)
    if outcome.final:
        conclude(outcome.final, outcome.metric, latest_plan_only=True)
    elif not failed:
        raise InputError("no candidate was feasible, so there is no winner: narrow the ranges")
    if failed:
        typer.echo(
            f"{failed} candidate(s) failed. runs.error has each traceback; searching again retries them.", err=True
        )
        raise typer.Exit(1)


def tune(
    space: SpaceArgument,
    over: Annotated[
        list[str], typer.Option(metavar="KEY=V1,V2,...", help="A setting or option, and its values; can be repeated.")
    ],
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="The figure whose worst case decides.")
    ] = "validation_accuracy",
    seeds: Annotated[int, typer.Option(help="How many seeds to tune on. None of them is the grid's.")] = 1,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="The results folder.", show_default="results/<name>-tuned")
    ] = None,
    data_dir: DataDir = None,
    download: Download = False,
    pairs: Set = None,
    address: Address = None,
    wait: Wait = False,
    dashboard: Dashboard = False,
) -> None:
    """Give each defence its own best settings on validation data, then run the grid with them."""
    options = _shared_options(data_dir, download, pairs, address, wait, dashboard)
    outcome = orchestrator.run_tuning(space, _parse_candidates(over), out, metric=metric, seeds=seeds, **options)
    conclude(outcome.final, outcome.metric)


def _shared_options(
    data_dir: Path | None, download: bool, pairs: list[str] | None, address: str | None, wait: bool, dashboard: bool
) -> dict[str, Any]:
    cluster = {"address": address, "wait": wait, "dashboard": dashboard}
    return {"data_dir": data_dir, "download": download, "overrides": parse_overrides(pairs), **cluster}


def _parse_candidates(pairs: list[str]) -> dict[str, list[Any]]:
    from orchestrator.space.document import parse_document

    candidates = {}
    for pair in pairs:
        key, equals, values = (part.strip() for part in pair.partition("="))
        if not (key and equals and values) or key in candidates:
            raise InputError(f"--over {pair!r} is not allowed: name each key once, as in lr=0.01,0.03,0.1")
        listed = values if values.startswith("[") else f"[{values.replace(',', ', ')}]"
        candidates[key] = parse_document(listed, f"--over {key}")
    return candidates


def plan(space: SpaceArgument, out: Out = None, data_dir: DataDir = None, pairs: Set = None) -> None:
    """Show the cells to run, done and infeasible, and the resources that they need. Starts nothing."""
    from orchestrator.launch import ClusterOptions, Launch
    from orchestrator.space.plan import feasible, title, varying_settings
    from orchestrator.space.space import load_space
    from orchestrator.sweep import summary

    launch = Launch(load_space(space, parse_overrides(pairs)), out, data_dir, ClusterOptions())
    if launch.space.search:
        return _plan_search(launch)
    cells = launch.planner.cells(launch.space)
    runnable = feasible(cells)
    trials = [cell.settings for cell in runnable]
    launch.preflight.check(trials)
    done = launch.done(runnable) - launch.awaiting_rerun().keys()
    done -= launch.lacking_models(done)
    typer.echo("\n".join(summary(launch.space, cells, len(runnable) - len(done))))
    keys, shown = varying_settings(cells), 40
    for cell in cells[:shown]:
        state = "infeasible" if cell.planned.infeasible else "done" if cell.run_id in done else "to run"
        typer.echo(f"  {cell.run_id}  {state:<10}  {title(cell, keys)}")
    if len(cells) > shown:
        typer.echo(f"  ... and {len(cells) - shown:,} more")
    allocation = launch.local_allocation()
    typer.echo("\n".join(["On this machine:", *allocation.describe(trials)]))
    allocation.require_fit(trials)


def _plan_search(launch: "Launch") -> None:
    from orchestrator.search.candidates import corners, searched
    from orchestrator.search.run import checked_corners
    from orchestrator.space.plan import feasible

    block = searched(launch.space)
    trials = [cell.settings for cell in feasible(checked_corners(launch, block))]
    each = len(launch.cells_with(next(corners(block))))
    typer.echo(
        f"{launch.space.name}: a search over {', '.join(block.over)}; {block.trials} candidates of {each} cell(s)"
    )
    typer.echo("\n".join(["On this machine:", *launch.local_allocation().describe(trials)]))


def parse_overrides(pairs: list[str] | None) -> dict[str, Any]:
    from orchestrator.space.document import parse_document

    overrides = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals or not key.strip() or not value.strip():
            raise InputError(f"--set {pair!r} is not allowed: write KEY=VALUE, such as rounds=200")
        if key in overrides:
            raise InputError(f"--set {key} is given twice: it pins one value, and a grid is the place for several")
        overrides[key] = parse_document(value, f"--set {key}")
    return overrides


def conclude(
    outcome: "SweepOutcome", metric: str = "final_accuracy", *, latest_plan_only: bool = False, explained: bool = False
) -> None:
    """Print the table and where the files are; exit with 1 if a cell failed."""
    from orchestrator.analysis.wording import one_line
    from orchestrator.store.folder import Folder
    from orchestrator.store.results import Results

    folder = Folder(outcome.out)
    results = Results(folder)
    where = _latest_plan(results) if latest_plan_only else None
    typer.echo(f"\n{orchestrator.make_table(results, where=where, metric=metric).rstrip()}\n")
    if explained and not outcome.failed and (explanation := results.manifest.space.get("explanation")):
        typer.echo("\n".join([*map(one_line, explanation.splitlines()), ""]))
    typer.echo(f"Results:     {folder}  (Parquet folders: runs, rounds, choices, clients, metrics)")
    typer.echo(f"Figures:     tailorbench plot {shlex.quote(str(folder))}")
    typer.echo(f"TensorBoard: tensorboard --logdir {shlex.quote(folder.shown('tensorboard'))}")
    if kept := len(results.manifest.reruns.keys() & set(outcome.failed)):
        typer.echo(f"{kept} cell(s) failed in a --rerun, and keep their older results until a run succeeds.", err=True)
    if failed := len(outcome.failed) - kept:
        typer.echo(
            f"{failed} cell(s) failed. `tailorbench status` shows why, the column runs.error has "
            "each traceback, and running the sweep again retries them.",
            err=True,
        )
    if outcome.failed:
        raise typer.Exit(1)


def _latest_plan(results: "Results") -> dict[str, list[str]]:
    """A filter that leaves out the folder's other cells, such as the seeds on which a winner was selected."""
    cells = results.cells[results.settings]
    latest = cells[: len(results.manifest.cells)]
    return {key: list(latest[key].unique()) for key in results.settings if latest[key].nunique() < cells[key].nunique()}
