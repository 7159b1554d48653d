"""Markdown that is aligned, and escaped no more than it must be, so that it also reads well in a terminal."""

import html
import re
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from orchestrator.analysis.text_table import EntryText, TextTable
from orchestrator.analysis.wording import one_line

_WIDEST_HEADING = 26
# An underscore inside a word is not emphasis, and brackets are a link only before ( or a colon.
_MARKUP = re.compile(r"[\\`*|~${]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:]")
# Not every reader of Markdown honours a backslash before these.
_HTML = re.compile(r"&(?=#?\w+;)|<(?=[A-Za-z/!?]|\S*>)")


def render(tables: list[TextTable], notes: list[str]) -> str:
    blocks = [block for table in tables for block in _blocks(table)]
    return "\n\n".join([*blocks, *(f"Note: {escape(note)}" for note in notes)]) + "\n"


def grid(rows: Sequence[Sequence[str]]) -> str:
    """A table of escaped texts, of which the first row holds the headings."""
    widths = [max(3, *map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = (rows[0], ["-" * width for width in widths], *rows[1:])
    return "\n".join(f"| {' | '.join(map(set_cell_size, line, widths))} |" for line in lines)


def escape(text: str) -> str:
    return _HTML.sub(lambda sign: html.escape(sign[0]), _MARKUP.sub(r"\\\g<0>", one_line(text)))


def _blocks(table: TextTable) -> list[str]:
    long = [heading for heading in table.column_headings if len(heading) > _WIDEST_HEADING]
    short = {heading: f"{_stem(heading)} [{position}]" for position, heading in enumerate(long, 1)}
    headings = [*table.row_headings, *(short.get(heading, heading) for heading in table.column_headings)]
    rows = ([*map(escape, labels), *map(_entry, texts)] for labels, texts in table.rows)
    paragraphs = [table.caption, *(f"{short[heading]} is {heading}" for heading in long), *table.notes]
    return [f"### {escape(table.title)}", grid([list(map(escape, headings)), *rows]), *map(escape, paragraphs)]


def _entry(text: EntryText) -> str:
    figure, remarks = text.marked(escape, "**%s**"), escape(", ".join(text.remarks))
    return f"{figure} ({remarks})" if figure and remarks else figure or remarks


def _stem(heading: str) -> str:
    name = re.match(r"[^\W\d]\w*", heading)
    return name[0][: _WIDEST_HEADING - 5] if name else "column"
