"""What every kind of figure draws from, and what it hands back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from orchestrator.analysis.cells import CellResult, varies
from orchestrator.analysis.companions import shown_pivots
from orchestrator.analysis.figures.look import Look
from orchestrator.analysis.figures.palette import Palette
from orchestrator.analysis.metrics import ShownMetric
from orchestrator.analysis.pivot import Pivot
from orchestrator.analysis.selection import Selection
from orchestrator.store.tables import read_table


@dataclass(frozen=True)
class Plot:
    """A figure that could be drawn."""

    subject: str
    """What sets it apart from others of its kind."""
    draw: Callable[[], Figure]


class PlotData:
    def __init__(self, selection: Selection, metric: ShownMetric, look: Look | None = None) -> None:
        self.selection, self.metric, self.look = selection, metric, look or Look()
        self.palette = Palette(selection.everything)
        self._tables: dict[tuple[str, ...], list[Pivot]] = {}

    @property
    def notes(self) -> list[str]:
        return self.selection.notes

    def varies(self, key: str) -> bool:
        """Among the cells whose variant does not set it."""
        free = [cell for cell in self.selection.cells if key in cell.settings and key not in cell.named]
        return varies(free, key)

    def by_attack(self, *keys: str) -> list[Pivot]:
        """The tables that hold any figure, with methods and `keys` as rows."""
        if keys not in self._tables:
            tables = shown_pivots(self.selection, ["defense", *keys], ["attack"], self.metric)
            self._tables[keys] = [table for table in tables if table.has_figures]
        return self._tables[keys]

    def rows(self, table: str, cells: Iterable[CellResult], columns: Sequence[str]) -> pd.DataFrame:
        """Only of the cells that are done: a whole table of a large sweep would fill the memory."""
        ids = list(dict.fromkeys(cell.run_id for cell in cells if cell.done))
        contents = self.selection.contents
        return read_table(contents.folder, table, ids, contents.damage, columns).to_pandas()


def subject_of(pivot: Pivot, *more: str) -> str:
    return ", ".join(filter(None, [*more, pivot.title]))
