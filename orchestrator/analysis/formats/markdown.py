"""Markdown that is aligned, and escaped no more than it must be, so that it also reads well in a terminal."""

import re

from rich.cells import cell_len

from orchestrator.analysis.text_table import EntryText, TextTable
from orchestrator.analysis.wording import one_line

_WIDEST_HEADING = 26
# An underscore inside a word is not emphasis, and brackets are a link only before ( or a colon.
_MARKUP = re.compile(r"[\\`*<&|~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:]")


def render(tables: list[TextTable], notes: list[str]) -> str:
    blocks = [block for table in tables for block in _blocks(table)]
    blocks += [f"Note: {escape(note)}" for note in notes]
    return "\n\n".join(blocks) + "\n"


def _blocks(table: TextTable) -> list[str]:
    long = [heading for heading in table.column_headings if len(heading) > _WIDEST_HEADING]
    short = {heading: f"{_stem(heading)} [{position}]" for position, heading in enumerate(long, 1)}
    grid = [
        [*map(escape, table.row_headings), *(escape(short.get(heading, heading)) for heading in table.column_headings)],
        *([*map(escape, labels), *map(_entry, texts)] for labels, texts in table.rows),
    ]
    widths = [max(3, *map(cell_len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    lines = (
        " | ".join(text + " " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        for line in grid
    )
    notes = [*(f"{short[heading]} is {heading}" for heading in long), *table.notes]
    return [
        f"### {escape(table.title)}",
        "\n".join(f"| {line} |" for line in lines),
        "\n".join([escape(table.caption), *(f"- {escape(note)}" for note in notes)]),
    ]


def _entry(text: EntryText) -> str:
    return text.beside_remarks(text.marked(escape, lambda part: f"**{escape(part)}**"), escape)


def _stem(heading: str) -> str:
    name = re.match(r"[^\W\d]\w*", heading)
    return name[0][: _WIDEST_HEADING - 5] if name else "column"


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))
