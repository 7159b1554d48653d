"""The frame that all figures share: a title, panels, a legend, and a caption that states what is lacking."""

import io
import math
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams, style
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from orchestrator.analysis import captions
from orchestrator.analysis.figures.plot_data import SPREADS, PlotData
from orchestrator.analysis.pivot import Entry, Pivot
from orchestrator.analysis.wording import assignments, at_most, one_line

_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # a $ in a label is a dollar sign
    "font.size": 9,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 150,
}
_FOR_PRINT: dict[str, Any] = {"font.size": 7.5, "lines.linewidth": 1.1, "lines.markersize": 3.5, "savefig.dpi": 300}
_LEAST_WIDTH, _NARROWEST_PANEL, _MARGIN = 6.4, 1.6, 0.1  # inches
_CHARACTERS_PER_INCH = 121.5  # at a size of one point


def rendered(draw: Callable[[], Figure], formats: Sequence[str], for_print: bool = False) -> dict[str, bytes]:
    """Draw and save under our style, leaving the caller's matplotlib settings as they were."""
    files = {}
    with style.context(["default", _STYLE, _FOR_PRINT if for_print else {}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw()
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # laid out once for all formats
        texts = Bbox.union([text.get_window_extent() for text in figure.texts])
        bottom, top = texts.intervaly / figure.dpi + (-_MARGIN, _MARGIN)
        page = Bbox.from_extents(0, bottom, figure.get_figwidth(), top)
        for suffix in formats:
            content, metadata = io.BytesIO(), {"CreationDate": None} if suffix == "pdf" else None
            figure.savefig(content, format=suffix, bbox_inches=page, metadata=metadata)
            files[suffix] = content.getvalue()
    return files


def wrapped(text: str, width: float) -> str:
    text = one_line(text)
    name, bracket, options = text.partition("(")
    if len(text) > width > len(name) > 0 and not name.endswith(" "):
        return "\n".join([name, *textwrap.wrap(bracket + options, int(width))])
    return textwrap.fill(text, int(width))


class Canvas:
    """A panel for each of `titles`, whose lines are wrapped apart. `legend` takes the look of each name."""

    def __init__(
        self,
        data: PlotData,
        pivot: Pivot,
        titles: Sequence[Sequence[str]],
        size: tuple[float, float] = (3.4, 2.6),
        columns: int | None = None,
        share: bool = True,
    ) -> None:
        self._data, self._pivot, count = data, pivot, len(titles)
        columns = columns or (count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4)
        width, height = max(_LEAST_WIDTH, columns * size[0]), max(size[1], 3.2 if count == 1 else 0)
        if data.width:
            width, columns = data.width, min(columns, int(data.width / _NARROWEST_PANEL))
            height = float(np.clip(size[1] / size[0] * width / columns, 1.65, 3))
        rows, per_inch = math.ceil(count / columns), _CHARACTERS_PER_INCH / rcParams["font.size"]
        self._columns, self._room = columns, per_inch * (width - 2 * _MARGIN)
        self.figure = Figure((width, rows * height), layout="constrained")
        self.legend: dict[str, dict[str, Any]] = {}
        self.panels = [self.figure.add_subplot(rows, columns, position + 1) for position in range(count)]
        for panel, lines in zip(self.panels, titles, strict=True):
            panel.set_title("\n".join(wrapped(line, per_inch * width / columns - 7) for line in lines))
            if share and panel is not self.panels[0]:
                panel.sharex(self.panels[0])
                panel.sharey(self.panels[0])

    def label_axes(self, x: str, y: str, *, grid: bool = True) -> None:
        for position, panel in enumerate(self.panels):
            panel.grid(grid)
            if position % self._columns == 0:
                panel.set_ylabel(wrapped(y, 24 if self._data.width else 30))
            if position + self._columns >= len(self.panels):
                panel.set_xlabel(wrapped(x, min(44, self._room / self._columns)))
            if x == "Round":
                panel.set_xlim(left=0)
                panel.locator_params("x", nbins=5, integer=True, steps=[1, 2, 5, 10])

    def seeds(self, spread: str = "", entries: Iterable[Entry] = ()) -> str:
        """What the figures are made of. `bars` and `bands` stand for the spread that the user chose."""
        spread = SPREADS[self._data.spread].format(spread) if spread in ("bars", "bands") else spread
        counts = {len(entry.values) for entry in entries or self._pivot.entries.values() if entry.values} or {0}
        span = f"{min(counts)} to {max(counts)}" if len(counts) > 1 else min(counts)
        return "1 seed." if counts == {1} else f"Mean over {span} seeds{'; ' * bool(spread)}{spread}."

    def worst_of(self) -> str:
        return f"The worst of: {', '.join(at_most(12, [attack for (attack,) in self._pivot.columns]))}."

    def finish(self, heading: str, subject: str, basis: str, methods: Container[str] | None = None) -> Figure:
        """The texts lie above and below the figure, so they never squeeze the panels. `rendered` takes them in."""
        figure, pivot, room, size = self.figure, self._pivot, self._room, rcParams["font.size"]
        title = textwrap.fill(one_line(f"{heading}: {subject}" if subject else heading), int(room * 0.8))
        figure.text(0.5, 1 + _MARGIN / 2 / figure.get_figheight(), title, ha="center", va="bottom", size=1.22 * size)
        bottom = 0.0
        if labels := [wrapped(label, min(46, room - 9)) for label in self.legend]:
            fitting = max(room // (9 + max(len(line) for label in labels for line in label.split("\n"))), 1)
            columns = math.ceil(len(labels) / math.ceil(len(labels) / fitting))
            handles = [Line2D([], [], **look) for look in self.legend.values()]
            legend = figure.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)
            bottom = legend.get_window_extent().y0 / figure.bbox.height
        notes = [*_marked(pivot, methods), *captions.notes(pivot), *at_most(3, self._data.selection.notes)]
        lines = [captions.caption(pivot, basis), *(f"{note}." for note in notes)]
        footer = "\n".join(textwrap.fill(one_line(line), int(room * 1.2)) for line in lines)
        left, gap = _MARGIN / figure.get_size_inches()
        figure.text(left, bottom - gap, footer, va="top", size="small", color="#444444")
        return figure


def _marked(pivot: Pivot, methods: Container[str] | None) -> list[str]:
    """Every planned entry (of `methods`) that did not simply complete."""
    marked = defaultdict(list)
    for ((method, *labels), (attack,)), entry in pivot.entries.items():
        if entry.marks and (methods is None or method in methods):
            row = ", ".join(filter(None, [method, assignments(pivot.row_keys[1:], labels)]))
            marked[row, ", ".join(entry.remarks)].append(attack)
    phrases = [
        f"{row}: {marks}" if len(attacks) == len(pivot.columns) else f"{row} against {' and '.join(attacks)}: {marks}"
        for (row, marks), attacks in marked.items()
    ]
    return [f"Marked: {'; '.join(at_most(8, phrases))}"] * bool(phrases)


def marker_spacing(position: int, count: int) -> tuple[float, float]:
    """A `markevery` that staggers the lines' markers, so that lines which coincide can still be told apart."""
    return 0.25 * position / count, 0.25


def bars(entry: Entry, spread: str) -> np.ndarray:
    """The mean, and how far a bar reaches below and above it. NaN breaks a line where a cell is lacking."""
    if not (found := entry.estimate) or math.isinf(found.mean):
        return np.full(3, np.nan)
    seeds = entry.values.values()
    ends = {"interval": found.ends(entry.metric.limits), "range": (min(seeds), max(seeds))}
    low, high = ends.get(spread, (np.nan, np.nan))
    return entry.metric.scale * np.array([found.mean, abs(found.mean - low), abs(high - found.mean)])
