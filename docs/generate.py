"""Rewrite what the manual derives from the code and the reference results: `python -m docs.generate`."""

import re
from pathlib import Path

from docs.reference_tables import with_tables
from docs.type_reference import type_reference
from fl_core.contracts.attack import CraftedAttack
from fl_core.contracts.defense import Defense, Rule
from fl_core.ground.registry import Component, catalogue
from fl_core.settings import Settings
from orchestrator.catalogue import KINDS, Option, entry_of, options_of

DOCS = Path(__file__).parent
_GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)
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


def pages() -> dict[Path, str]:
    """What each page should hold."""
    parts = {"catalogue.md": "\n\n".join(map(_section, KINDS)), "search-spaces.md": _table(options_of(Settings))}
    parts["types.md"] = type_reference()
    texts = {path: with_tables(path.read_text("utf-8")) for path in [DOCS.parent / "README.md", *DOCS.glob("*.md")]}
    return texts | {DOCS / name: _with_part(texts[DOCS / name], part) for name, part in parts.items()}


def _with_part(page: str, part: str) -> str:
    before, after = _GENERATED.split(page)
    return f"{before}\n{part}\n\n{after}"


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
    rows = [(f"`{option.name}`", option.default, option.allowed, option.meaning) for option in options]
    rows = [("Name", "Default", "Allowed", "Meaning"), ("---",) * 4, *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
