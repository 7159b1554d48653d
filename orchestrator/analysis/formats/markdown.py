"""Markdown that is aligned, and escaped no more than it must be, so that it also reads well in a terminal."""

import re

from rich.cells import cell_len

from orchestrator.analysis.sheet import Sheet
from orchestrator.analysis.wording import one_line

_WIDEST_HEADING = 26
# An underscore inside a word is not emphasis, and brackets are a link only before ( or a colon.
_MARKUP = re.compile(r"[\\`*<&|~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:]")


def render(sheets: list[Sheet], notes: list[str]) -> str:
    blocks = [block for sheet in sheets for block in _blocks(sheet)]
    blocks += [f"Note: {_escape(note)}" for note in notes]
    return "\n\n".join(blocks) + "\n"


def _blocks(sheet: Sheet) -> list[str]:
    long = [heading for heading in sheet.column_headings if len(heading) > _WIDEST_HEADING]
    short = {heading: f"{_stem(heading)} [{position}]" for position, heading in enumerate(long, 1)}
    grid = [
        [*sheet.row_headings, *(short.get(heading, heading) for heading in sheet.column_headings)],
        *([*labels, *map(str, texts)] for labels, texts in sheet.rows),
    ]
    grid = [list(map(_escape, line)) for line in grid]
    widths = [max(3, *map(cell_len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    lines = (
        " | ".join(text + " " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        for line in grid
    )
    notes = [*(f"{short[heading]} is {heading}" for heading in long), *sheet.notes]
    return [
        f"### {_escape(sheet.title)}",
        "\n".join(f"| {line} |" for line in lines),
        "\n".join([_escape(sheet.caption), *(f"- {_escape(note)}" for note in notes)]),
    ]


def _stem(heading: str) -> str:
    name = re.match(r"[^\W\d]\w*", heading)
    return name[0][: _WIDEST_HEADING - 5] if name else "column"


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))
