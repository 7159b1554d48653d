"""`list`."""

from typing import TYPE_CHECKING, Annotated

import typer

from fl_core.ground.errors import unknown

if TYPE_CHECKING:
    from rich.console import Console

    from orchestrator.catalogue import Description


def list_names(
    name: Annotated[
        str | None,
        typer.Argument(help="A piece, a kind of piece or a shipped space; or settings, resources or spaces."),
    ] = None,
) -> None:
    """List the defences, attacks, data sets, models and shipped search spaces."""
    from rich.console import Console

    from fl_core.ground.options import normal_key
    from fl_core.ground.registry import named
    from fl_core.settings import Settings
    from orchestrator.catalogue import KINDS, Description, entry_of, options_of, pieces, spaces
    from orchestrator.space.resources import Resources
    from orchestrator.space.space import shipped_spaces

    console = Console(markup=False, highlight=False, emoji=False)
    groups = {kind: pieces(kind) for kind in KINDS} | {"spaces": spaces()}
    if name is None:
        for kind, entries in groups.items():
            _print_group(console, kind, entries)
        console.print("`tailorbench list NAME` shows a piece's options, and `tailorbench list settings` a trial's.")
        return
    sections = {
        "settings": Description("settings", "What `base:`, `grid:` and --set take.", options_of(Settings)),
        "resources": Description("resources", "What `resources:` takes.", options_of(Resources)),
    }
    wanted = normal_key(name)
    if kind := next((kind for kind in groups if wanted in (kind, f"{kind}s")), ""):
        _print_group(console, kind, groups[kind])
    elif wanted in sections:
        _print_entry(console, sections[wanted])
    elif wanted in shipped_spaces():
        typer.echo(shipped_spaces()[wanted].read_text("utf-8"), nl=False)
    elif found := [piece for kind in KINDS if (piece := named(kind, name))]:
        for piece in found:
            _print_entry(console, entry_of(piece))
    else:
        raise unknown("name", name, {*groups, *sections, *(entry.name for group in groups.values() for entry in group)})


def _print_group(console: "Console", kind: str, entries: list["Description"]) -> None:
    from rich.table import Table

    table = Table(kind, "", box=None, padding=(0, 1))
    for entry in entries:
        table.add_row(f"  {entry.name}", entry.summary)
    console.print(table, "")


def _print_entry(console: "Console", entry: "Description") -> None:
    from rich.table import Column, Table

    console.print("\n\n".join(filter(None, (f"{entry.name}: {entry.text}", entry.citation))) + "\n")
    headings = (Column(heading, overflow="fold") for heading in ("default", "allowed", "meaning"))
    table = Table(Column("option", no_wrap=True), *headings, box=None)
    for option in entry.options:
        table.add_row(option.name, option.default, option.allowed, option.meaning)
    console.print(table if entry.options else "It has no options.")
