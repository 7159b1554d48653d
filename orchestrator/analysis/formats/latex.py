"""LaTeX floats that need only booktabs. Long labels wrap, and a wide or long table continues in another."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator

from fl_core.ground.errors import InputError
from orchestrator.analysis.text_table import EntryText, TextTable
from orchestrator.analysis.wording import one_line

# What fits a text block 5.5 inches wide at \footnotesize, in characters and in lines.
_PAGE_WIDTH, _PAGE_LINES = 96, 40
_LABEL_WIDTH, _HEADING_WIDTH, _GAP = 26, 14, 2
_FLOATS_IN_WAITING = 12  # LaTeX stops with an error when too many wait for a page

_BOLD_ON, _BOLD_OFF = "\x02", "\x03"  # `one_line` has taken such characters out of every label

_SYMBOLS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # \\ would read them as its argument
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\~{}",
    "`": r"\`{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "-": "-{}",
    "–": "--",
    "—": "---",
    "’": "'",
    "µ": r"$\mu$",
    "²": "$^2$",
    **{
        sign: f"${code}$"
        for sign, code in zip("−±×·≤≥→", [r"-", r"\pm", r"\times", r"\cdot", r"\leq", r"\geq", r"\to"], strict=True)
    },
    **{
        sign: f"\\{code}{{}}"
        for sign, code in zip("ßæÆøØłŁœŒ", ["ss", "ae", "AE", "o", "O", "l", "L", "oe", "OE"], strict=True)
    },
    **{
        letter: f"$\\{name.capitalize() if letter.isupper() else name}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
        if (name := unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"))
    },
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)

Lines = list[str]


def render(tables: list[TextTable], notes: list[str], label: str | None = None) -> str:
    """The first table gets `label`, and further ones get it with -2, -3 and so on."""
    if label is not None and not re.fullmatch(r"[A-Za-z0-9:._/+-]+", label):
        raise InputError(f"label = {label!r} is not allowed: use letters, digits and : . _ / + -")
    labels = [label and label + f"-{number}" * (number > 1) for number in range(1, len(tables) + 1)]
    floats = [part for table, own in zip(tables, labels, strict=True) for part in _floats(table, notes, own)]
    blocks = [r"% Needs \usepackage{booktabs}"]
    for position, part in enumerate(floats, 1):
        blocks += [part, r"\clearpage"] if position % _FLOATS_IN_WAITING == 0 else [part]
    return "\n\n".join(blocks if floats else map(_escape, notes)) + "\n"


def _floats(table: TextTable, notes: list[str], label: str | None) -> Iterator[str]:
    fixed = len(table.row_headings)
    head = [_wrapped(text, _HEADING_WIDTH) for text in (*table.row_headings, *table.column_headings)]
    body = [[*(_wrapped(name, _LABEL_WIDTH) for name in labels), *map(_lines, texts)] for labels, texts in table.rows]
    widths = [
        _GAP + max(_width(line) for lines in column for line in lines) for column in zip(head, *body, strict=True)
    ]
    caption = f"{table.title}. {table.caption}"
    for columns in _fitting(widths[fixed:], _PAGE_WIDTH - sum(widths[:fixed])):
        shown = [*range(fixed), *(fixed + column for column in columns)]
        for rows in _fitting([max(len(row[column]) for column in shown) for row in body], _PAGE_LINES):
            yield "\n".join(
                [
                    r"\begin{table}[htbp]",
                    r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
                    rf"\caption{{{_escape(caption)}}}" + (rf"\label{{{label}}}" if label else "") + r"\smallskip",
                    rf"\centerline{{\begin{{tabular}}{{{'l' * fixed}{'r' * len(columns)}}}",
                    r"\toprule",
                    _row(head, shown, fixed),
                    r"\midrule",
                    *(_row(body[row], shown, fixed) for row in rows),
                    r"\bottomrule",
                    r"\end{tabular}}",
                    *(rf"\par\smallskip {_escape(note)}." for note in (*table.notes, *notes)),
                    r"\end{table}",
                ]
            )
            caption, label = f"{table.title}, continued.", None


def _fitting(sizes: list[int], room: int) -> list[list[int]]:
    """The positions of `sizes`, in runs that fit `room`."""
    runs: list[list[int]] = [[]]
    for position, size in enumerate(sizes):
        if runs[-1] and size + sum(sizes[taken] for taken in runs[-1]) > room:
            runs.append([])
        runs[-1].append(position)
    return runs


def _width(text: str) -> int:
    """In average characters: capitals are wider, and a code point stands in for a missing glyph."""
    return round(sum(10 if "U+" in _character(sign) else 1.4 if sign.isupper() else 1 for sign in text))


def _wrapped(text: str, width: int) -> Lines:
    text = one_line(text)
    if len(text) <= width:
        return [text]
    name, bracket, options = text.partition("(")
    parts = (name, bracket + options)
    return [line for part in parts for line in textwrap.wrap(part, width, break_long_words=False)] or [""]


def _lines(text: EntryText) -> Lines:
    remarks = ",\n".join(text.remarks)
    figure = text.marked(_signed, lambda part: f"{_BOLD_ON}{_signed(part)}{_BOLD_OFF}")
    return (f"{figure}\n({remarks})" if figure and remarks else figure or remarks).split("\n")


def _signed(figure: str) -> str:
    return f"−{figure[1:]}" if figure.startswith("-") else figure


def _row(row: list[Lines], shown: list[int], fixed: int) -> str:
    def stacked(lines: Lines, align: str) -> str:
        content = r" \\ ".join(_escaped_figure(_signed(line)) if align == "r" else _escape(line) for line in lines)
        return rf"\begin{{tabular}}[t]{{@{{}}{align}@{{}}}}{content}\end{{tabular}}" if lines[1:] else content

    return " & ".join(stacked(row[column], "l" if column < fixed else "r") for column in shown) + r" \\"


def _escaped_figure(line: str) -> str:
    bold = re.fullmatch(f"(.*){_BOLD_ON}(.*){_BOLD_OFF}(.*)", line)
    return rf"{_escaped_figure(bold[1])}\textbf{{{_escape(bold[2])}}}{_escape(bold[3])}" if bold else _escape(line)


def _escape(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))


def _character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return f"\\{_ACCENTS[mark]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"  # pdfLaTeX has no glyph for it, and would stop
