"""The manual's reference, made from the code: the settings, the pieces, the commands and the Python names."""

import html
import inspect
from typing import Any

import typer

import fl_core
import fl_core.testing
import orchestrator
from fl_core import CraftedAttack, Defense, Rule, Settings
from fl_core.ground.registry import Component, catalogue
from orchestrator.catalogue import KINDS, Option, entry_of, options_of
from orchestrator.cli import app
from scripts.result_tables import markdown_table

_HEADINGS = {
    "defense": "Defences",
    "pre": "Steps before a rule",
    "attack": "Attacks",
    "trigger": "Triggers of a backdoor",
    "delivery": "Deliveries of a backdoor",
    "schedule": "Who attacks when",
    "dataset": "Data sets",
    "partition": "Partitions",
    "model": "Models",
    "task": "Tasks",
    "metric": "Metrics",
    "client_optimizer": "Clients' optimisers",
    "server_optimizer": "The server's optimisers",
    "lr_schedule": "Learning-rate schedules",
}


def settings() -> str:
    return _table(options_of(Settings))


def pieces() -> str:
    return "\n\n".join(map(_section, KINDS))


def commands() -> str:
    group: Any = typer.main.get_command(app)
    return "\n\n".join(map(_command, group.commands.values()))


def api() -> str:
    """Directives for mkdocstrings. The functions come first, since more readers need them."""
    blocks, classes = [], []
    for package in (orchestrator, fl_core, fl_core.testing):
        publics = [getattr(package, name) for name in sorted(package.__all__)]
        blocks += [f"## Functions of `{package.__name__}`", *map(_directive, filter(inspect.isfunction, publics))]
        classes += [each for public in filter(inspect.isclass, publics) for each in (public, *_capabilities(public))]
    return "\n\n".join([*blocks, "## Classes of `fl_core`", *map(_directive, dict.fromkeys(classes))])


def _capabilities(public: type) -> list[type]:
    """The bases from which a class such as `Attack` has its optional members."""
    ours = [base for base in public.__bases__ if base.__module__.startswith(("fl_core.contracts", "fl_core.material"))]
    return [base for base in ours if not hasattr(fl_core, base.__name__)]


def _directive(public: Any) -> str:
    return f"::: {public.__module__}.{public.__name__}"


def _command(command: Any) -> str:
    context = typer.Context(command, info_name=f"tailorbench {command.name}")
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [(f"`{name}`", html.escape(text)) for name, text in records]
    table = markdown_table(["Argument or option", "Meaning"], rows)
    return f"## {command.name}\n\n`{usage}`\n\n{command.help}\n\n{table}"


def _section(kind: str) -> str:
    built_in = [piece for piece in catalogue()[kind].values() if piece.__module__.startswith("fl_core.")]
    index = ", ".join(f"[`{piece.name}`](#{_heading(piece).replace(' ', '-')})" for piece in built_in)
    return "\n\n".join([f"## {_HEADINGS[kind]}", f"`{kind}:` {index}", *map(_piece, built_in)])


def _heading(piece: type[Component]) -> str:
    """Both kinds of optimiser have an `sgd` and an `adam`."""
    return f"{piece.kind.partition('_')[0]} {piece.name}" if piece.kind.endswith("optimizer") else piece.name


def _piece(piece: type[Component]) -> str:
    entry = entry_of(piece)
    traits = {
        "rule": issubclass(piece, Rule),
        "public data": issubclass(piece, Defense) and piece.uses_public_data,
        "needs classes": piece.needs_classes,
        "crafted": issubclass(piece, CraftedAttack),
    }
    marks = ", ".join(trait for trait, holds in traits.items() if holds)
    options = [option for option in entry.options if option.name != "pre"]  # the page's opening covers it
    meaning = getattr(piece, "weighting", "")
    weighting = "" if meaning == "" else f"Under `weighting: samples`: {meaning or 'It is refused.'}"
    source = entry.citation and f"Source: {entry.citation}"
    paragraphs = [
        f"### {_heading(piece)}",
        marks and f"*{marks}*",
        entry.text,
        weighting,
        source,
        options and _table(options),
    ]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _table(options: list[Option]) -> str:
    rows = [(f"`{option.name}`", option.meaning, option.default, option.allowed) for option in options]
    return markdown_table(["Name", "Meaning", "Default", "Allowed"], rows)
