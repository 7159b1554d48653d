"""What every kind of figure draws from, and what it hands back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from orchestrator.analysis.cells import Cell, varies
from orchestrator.analysis.figures.palette import Palette
from orchestrator.analysis.metrics import Metric
from orchestrator.analysis.pivot import Pivot, pivots
from orchestrator.analysis.selection import Selection
from orchestrator.store.tables import Damage, read_table


@dataclass(frozen=True)
class Sketch:
    """A figure that could be drawn."""

    subject: str
    """What sets it apart from others of its kind."""
    draw: Callable[[], Figure]


class Source:
    def __init__(self, selection: Selection, metric: Metric) -> None:
        self.selection, self.metric = selection, metric
        self.palette = Palette(selection.everything)
        self._damage = Damage()

    @property
    def damaged(self) -> list[str]:
        return sorted(self._damage.messages.values())

    @property
    def notes(self) -> list[str]:
        return [*self.selection.notes, *self.damaged]

    def varies(self, key: str) -> bool:
        """Among the cells whose variant does not set it."""
        free = [cell for cell in self.selection.cells if key in cell.settings and key not in cell.named]
        return varies(free, key)

    def by_attack(self, *keys: str) -> list[Pivot]:
        """The tables that hold any figure, with methods and `keys` as rows."""
        tables = pivots(self.selection, ["defense", *keys], ["attack"], self.metric)
        return [table for table in tables if any(entry.values for entry in table.entries.values())]

    def rows(self, table: str, cells: Iterable[Cell], columns: Sequence[str]) -> pd.DataFrame:
        """Only of the cells that are done: a whole table of a large sweep would fill the memory."""
        ids = list(dict.fromkeys(cell.run_id for cell in cells if cell.done))
        folder = self.selection.results.folder
        return read_table(folder, table, ids, self._damage, ["run_id", *columns]).to_pandas()


def subject_of(pivot: Pivot, *more: str) -> str:
    return ", ".join(filter(None, [*more, pivot.title]))
