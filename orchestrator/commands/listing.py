"""`list`."""

from typing import Annotated

import typer

from fl_core.errors import unknown


def list_names(
    name: Annotated[
        str | None, typer.Argument(help="A piece, to see its options; or settings, resources, spaces or a kind.")
    ] = None,
) -> None:
    """List the defences, attacks, data sets, models and shipped search spaces."""
    from rich.console import Console
    from rich.table import Table

    from fl_core.options import normal_key
    from fl_core.settings import Settings
    from orchestrator.catalogue import KINDS, Entry, options_of, pieces, spaces
    from orchestrator.space.resources import Resources

    console = Console(markup=False, highlight=False)
    groups = {kind: pieces(kind) for kind in KINDS} | {"spaces": spaces()}
    detailed = [entry for kind in KINDS for entry in groups[kind]] + [
        Entry("settings", "What `base:`, `grid:` and --set take.", options_of(Settings)),
        Entry("resources", "What `resources:` takes.", options_of(Resources)),
    ]
    wanted = name and normal_key(name)
    if wanted and wanted not in (names := {*groups, *(entry.name for entry in detailed)}):
        raise unknown("name", name, names)
    for kind in (kind for kind in groups if wanted in (None, kind)):
        table = Table(kind, "", box=None, padding=(0, 1))
        for entry in groups[kind]:
            table.add_row(f"  {entry.name}", entry.summary)
        console.print(table, "")
    for entry in (entry for entry in detailed if entry.name == wanted):
        console.print(f"{entry.name}: {entry.text}\n")
        table = Table("option", "default", "allowed", "meaning", box=None)
        for option in entry.options:
            table.add_row(option.name, option.default, option.allowed, option.meaning)
        console.print(table if entry.options else "It has no options.")
    if not wanted:
        console.print("`tailorbench list NAME` shows a piece's options, and `tailorbench list settings` a trial's.")
