"""What every kind of figure draws from, and what it hands back."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from fl_core.ground.errors import unknown
from orchestrator.analysis.cells import CellResult, varies
from orchestrator.analysis.figures.palette import Palette
from orchestrator.analysis.layout import pivots
from orchestrator.analysis.pivot import Pivot
from orchestrator.analysis.selection import Selection
from orchestrator.store.tables import read_table

_WIDTHS = {"one": 3.3, "1": 3.3, "two": 6.9, "2": 6.9}  # inches
SPREADS = {
    "interval": "{} are 95% intervals",
    "range": "{} reach from the lowest seed to the highest",
    "seeds": "faint marks are single seeds",
    "none": "",
}


class Plot(NamedTuple):
    """A figure that could be drawn."""

    subject: str
    """What sets it apart from others of its kind."""
    draw: Callable[[], Figure]


class PlotData:
    """The selected cells, and the options of `tailorbench plot`."""

    def __init__(
        self, selection: Selection, metric: str, x: str | None = None, spread: str = "interval", width: object = None
    ) -> None:
        if (spread := spread.strip().lower()) not in SPREADS:
            raise unknown("spread", spread, SPREADS)
        if width is not None and (width := str(width).strip().lower()) not in _WIDTHS:
            raise unknown("width", width, ("one", "two"))
        self.selection, self.metric = selection, selection.figures.find(metric)
        self.x, self.spread, self.width = x, spread, _WIDTHS.get(str(width))
        self.palette = Palette(selection.everything)
        self._tables: dict[tuple[str, ...], list[Pivot]] = {}

    def varies(self, key: str) -> bool:
        """Among the cells whose variant does not set it."""
        return varies([cell for cell in self.selection.cells if key in cell.settings and key not in cell.named], key)

    def by_attack(self, *keys: str) -> list[Pivot]:
        """The tables that hold any figure, with methods and `keys` as rows."""
        if keys not in self._tables:
            self._tables[keys] = pivots(self.selection, [self.metric], ("defense", *keys), ("attack",))
        return [table for table in self._tables[keys] if table.has_figures]

    def rows(self, table: str, cells: Iterable[CellResult], columns: Sequence[str]) -> pd.DataFrame:
        """Only of the cells that are done: a whole table of a large sweep would fill the memory."""
        ids = list(dict.fromkeys(cell.run_id for cell in cells if cell.done))
        contents = self.selection.contents
        return read_table(contents.folder, table, ids, contents.damage, columns).to_pandas()


def subject_of(pivot: Pivot, *more: str) -> str:
    return ", ".join(filter(None, [*more, pivot.title]))
