"""`pack`, `merge` and `delete`."""

from typing import TYPE_CHECKING, Annotated

import typer

from fl_core.ground.errors import InputError, unknown
from orchestrator.commands.analysis import Directory, Filters, parse_filters, tell

if TYPE_CHECKING:
    from orchestrator.store.folder import Folder
    from orchestrator.store.upkeep import Packed


def pack(directory: Directory) -> None:
    """Join the finished runs into a few files for each table. DIR may also hold several results folders."""
    from orchestrator.store import upkeep
    from orchestrator.store.folder import Folder

    for folder in upkeep.sweeps_in(Folder(directory)):
        _conclude(folder, upkeep.pack(folder, _say))


def merge(
    directories: Annotated[list[str], typer.Argument(metavar="DIR...", help="Results folders. They are only read.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new results folder, or one that keeps its own runs.")],
) -> None:
    """Join results folders, such as those of several machines, into one packed folder that has each run once."""
    from orchestrator.store import upkeep
    from orchestrator.store.folder import Folder

    folder = Folder(out)
    _conclude(folder, upkeep.merge(list(map(Folder, directories)), folder, _say))


def delete(
    directory: Directory,
    where: Filters = None,
    runs: Annotated[list[str] | None, typer.Option("--run", metavar="ID", help="This run; can be repeated.")] = None,
    superseded: Annotated[bool, typer.Option("--superseded", help="The runs that are superseded.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Delete them. Without this they are only listed.")] = False,
) -> None:
    """Delete chosen or superseded runs, with their models and checkpoints."""
    from orchestrator.analysis.selection import select
    from orchestrator.analysis.wording import at_most, counted, one_line
    from orchestrator.store import upkeep
    from orchestrator.store.folder import Folder
    from orchestrator.store.results import Results

    if bool(where) + bool(runs) + superseded != 1:
        raise InputError("say which runs to delete, with one of --where, --run and --superseded")
    folder = Folder(directory)
    Results(folder)  # refuses what is no results folder, before the lock would make it one
    with folder.writing(_say):
        selection = select(Results(folder), parse_filters(where))
        contents = selection.contents
        stored = {run["run_id"]: run for run in contents.table.select(["run_id", "status", "labels"]).to_pylist()}
        for run_id in set(runs or ()) - stored.keys():
            raise unknown("run", run_id, stored)
        chosen = {cell.run_id for cell in selection.cells} & contents.runs.keys() if where else set(runs or ())
        chosen |= contents.superseded if superseded else set()
        lines = [f"  {run_id}  {stored[run_id]['status']:<9}  {stored[run_id]['labels']}" for run_id in sorted(chosen)]
        for line in at_most(40, lines):
            typer.echo(one_line(line))
        if yes:
            upkeep.delete(folder, chosen)
    count = counted(len(chosen), "run")
    typer.echo(f"Deleted {count}" if yes else f"This would delete {count}: add --yes to do so")


def _say(message: str) -> None:
    typer.echo(message, err=True)


def _conclude(folder: "Folder", packed: "Packed") -> None:
    typer.echo(f"{folder}: {packed.runs} finished run(s) are packed, and the tables have {packed.files} file(s)")
    tell(packed.notes)
