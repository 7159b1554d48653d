"""The frame that all figures share: a title, panels, a legend, and a caption that states what is lacking."""

import io
import math
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from orchestrator.analysis.metrics import ShownMetric
from orchestrator.analysis.pivot import Labels, Pivot, TableEntry
from orchestrator.analysis.wording import at_most, caption, marks_of, mixing_notes, one_line

_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # a $ in a label is a dollar sign
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 150,
}
_FOR_PRINT: dict[str, Any] = {
    **dict.fromkeys(("font.size", "axes.titlesize"), 7.5),
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "savefig.dpi": 300,
}
_NARROWEST_PANEL = 1.6
_LEAST_WIDTH, _MARGIN, _LINE = 6.4, 0.12, 0.17  # inches
_CHARACTERS_PER_INCH = 13.5  # at 9 points


def rendered(draw: Callable[[], Figure], formats: Sequence[str], width: float | None = None) -> dict[str, bytes]:
    """Draw and save under our style, leaving the caller's matplotlib settings as they were."""
    files = {}
    for_print = _FOR_PRINT | {"figure.figsize": (width, width)} if width else {}
    with style.context(["default", _STYLE, for_print]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw()
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # laid out once for all formats
        for suffix in formats:
            content = io.BytesIO()
            figure.savefig(content, format=suffix, metadata={"CreationDate": None} if suffix == "pdf" else None)
            files[suffix] = content.getvalue()
    return files


def wrapped(text: str, width: float) -> str:
    text = one_line(text)
    name, bracket, options = text.partition("(")
    if len(text) > width > len(name) > 0 and not name.endswith(" "):
        return "\n".join([name, *textwrap.wrap(bracket + options, int(width))])
    return "\n".join(textwrap.wrap(text, int(width)))


class Canvas:
    def __init__(
        self,
        panels: int,
        *,
        columns: int | None = None,
        size: tuple[float, float] = (3.4, 2.6),
        share: bool = True,
    ) -> None:
        self._columns = columns or (panels if panels <= 3 else 2 if panels == 4 else 3 if panels <= 9 else 4)
        self._scale = rcParams["font.size"] / _STYLE["font.size"]
        if self._scale == 1:
            self._width = max(_LEAST_WIDTH, self._columns * size[0])
            self._height = max(math.ceil(panels / self._columns) * size[1], 3.2 if panels == 1 else 0)
        else:  # for print, where the page gives the width
            self._width = rcParams["figure.figsize"][0]
            self._columns = min(self._columns, int(self._width / _NARROWEST_PANEL))
            height = np.clip(size[1] / size[0] * self._width / self._columns, 1.65, 3)
            self._height = math.ceil(panels / self._columns) * float(height)
        rows = math.ceil(panels / self._columns)
        self.figure = Figure(layout="constrained")
        self.panels: list[Axes] = []
        for position in range(1, panels + 1):
            first = self.panels[0] if share and self.panels else None
            self.panels.append(self.figure.add_subplot(rows, self._columns, position, sharex=first, sharey=first))

    def name(self, panel: Axes, *lines: str) -> None:
        room = _CHARACTERS_PER_INCH / self._scale * (self._width / self._columns - 0.7 * self._scale**4)
        panel.set_title("\n".join(wrapped(line, room) for line in lines))

    def label_axes(self, x: str, y: str, *, grid: bool = True) -> None:
        for position, panel in enumerate(self.panels):
            panel.grid(grid)
            if position % self._columns == 0:
                panel.set_ylabel(wrapped(y, 30 if self._scale == 1 else 24))
            if position + self._columns >= len(self.panels):
                panel.set_xlabel(wrapped(x, min(44, 16 * self._width / self._columns)))

    def count_rounds(self) -> None:
        self.panels[0].set_xlim(left=0)
        self.panels[0].xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))

    def keep_in_range(self, metric: ShownMetric) -> None:
        """An interval from few seeds can reach far past what is possible, and would flatten all else."""
        low, high = self.panels[0].get_ylim()
        if metric.unit == "ms":
            self.panels[0].set_ylim(max(low, 0), high)
        elif math.isfinite(metric.worst):
            self.panels[0].set_ylim(max(low, -0.02 * metric.scale), min(high, 1.02 * metric.scale))

    def finish(
        self,
        heading: str,
        subject: str,
        lines: Sequence[str],
        legend: Mapping[str, dict[str, Any]] | None = None,
    ) -> Figure:
        """Grow the figure by what the texts need, so that labels never squeeze the panels."""
        scale = self._scale
        room = _CHARACTERS_PER_INCH / scale * (self._width - 2 * _MARGIN)
        title = textwrap.fill(one_line(f"{heading}: {subject}" if subject else heading), int(room * 0.8))
        footer = "\n".join(textwrap.fill(one_line(line), int(room * 1.2)) for line in lines)
        labels = [wrapped(label, min(46, room - 9)) for label in legend or ()]
        columns = _legend_columns(labels, room)
        rows = math.ceil(len(labels) / columns)
        tallest = sorted((label.count("\n") + 1 for label in labels), reverse=True)[:rows]
        above = _MARGIN + 1.2 * _LINE * scale * (title.count("\n") + 1)
        below_legend = _MARGIN + 0.8 * _LINE * scale * (footer.count("\n") + 1)
        below = below_legend + 0.05 + 0.85 * _LINE * scale * sum(tallest) + 0.065 * rows + 0.1 * bool(labels)
        height = above + self._height + below
        figure, left = self.figure, _MARGIN / self._width
        figure.set_size_inches(self._width, height)
        figure.set_layout_engine("constrained", rect=(0, below / height, 1, self._height / height))
        figure.text(0.5, 1 - 0.08 / height, title, ha="center", va="top", fontsize=11 * scale)
        figure.text(left, 0.08 / height, footer, va="bottom", fontsize=7.5 * scale, color="#444444")
        if legend:
            handles = [Line2D([], [], **look) for look in legend.values()]
            anchor = (0.5, below / height)
            # Set afterwards, because a legend would drop a label that starts with an underscore.
            box = figure.legend(
                handles,
                ["x"] * len(labels),
                loc="upper center",
                bbox_to_anchor=anchor,
                ncols=columns,
                handlelength=3,
            )
            for text, label in zip(box.get_texts(), labels, strict=True):
                text.set_text(label)
        return figure


def _legend_columns(labels: list[str], room: float) -> int:
    """As many as fit, then as few as give that number of rows."""
    widths = [9 + max(map(len, label.split("\n"))) for label in labels]
    for rows in range(1, len(labels)):
        columns = math.ceil(len(labels) / rows)
        if sum(part.max() for part in np.array_split(widths, columns)) <= room:
            return columns
    return 1


def seeds_phrase(entries: Iterable[TableEntry], spread: str = "") -> str:
    counts = sorted({len(entry.values) for entry in entries if entry.values}) or [0]
    if counts == [1]:
        return "1 seed."
    span = f"{counts[0]} to {counts[-1]}" if counts[1:] else str(counts[0])
    return f"Mean over {span} seeds; {spread}." if spread else f"Mean over {span} seeds."


def caption_of(pivot: Pivot, basis: str, notes: Sequence[str], methods: Container[str] | None = None) -> list[str]:
    """`basis`, the settings, and every planned entry (of `methods`) that did not simply complete."""
    marked: dict[tuple[Labels, str], list[str]] = defaultdict(list)
    for (row, column), entry in pivot.entries.items():
        if entry.marks and (methods is None or row[0] in methods):
            marked[row, ", ".join(marks_of(entry))].append(column[0])
    phrases = []
    for (row, marks), attacks in marked.items():
        place = ", ".join([row[0], *map("=".join, zip(pivot.row_keys[1:], row[1:], strict=True))])
        against = "" if len(attacks) == len(pivot.columns) else f" against {' and '.join(attacks)}"
        phrases.append(f"{place}{against}: {marks}")
    lines = [caption(pivot, basis)]
    if marked:
        lines.append(f"Marked: {'; '.join(at_most(8, phrases))}.")
    return lines + [f"{note}." for note in (*mixing_notes(pivot), *at_most(3, notes))]


def marker_spacing(position: int, count: int) -> tuple[float, float]:
    """A `markevery` that staggers the lines' markers, so that lines which coincide can still be told apart."""
    return 0.25 * position / count, 0.25
