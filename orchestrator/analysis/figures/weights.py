"""Each client's weight by round, beside its true role."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from orchestrator.analysis.cells import CellResult
from orchestrator.analysis.figures.canvas import Canvas
from orchestrator.analysis.figures.plot_data import Plot, PlotData, subject_of
from orchestrator.analysis.matching import number
from orchestrator.analysis.pivot import Pivot

_NOT_DRAWN = ListedColormap(["#c6e6f5"])  # in neither of the colour scales


def plots(data: PlotData) -> Iterator[Plot]:
    for pivot in data.by_attack():
        for row in (row for row in pivot.rows if row[0] != data.palette.reference):  # its weights are the roles
            # One seed stands for an entry, since seeds need not share their attackers.
            done = ([cell for cell in pivot.entry(row, column).cells if cell.done] for column in pivot.columns)
            cells = [min(seeds, key=lambda cell: int(cell.seed)) for seeds in done if seeds]
            weighed = set(data.rows("clients", cells, ["weight"]).dropna()["run_id"].unique())
            if cells := [cell for cell in cells if cell.run_id in weighed]:
                yield Plot(subject_of(pivot, row[0]), partial(_draw, data, pivot, cells))


def _draw(data: PlotData, pivot: Pivot, cells: list[CellResult]) -> Figure:
    rows = data.rows("clients", cells, ["round", "client", "byzantine_share", "weight"])
    limits = min(0, rows["weight"].min()), rows["weight"].max() or 1
    titles = [[text] for c in cells for text in (f"True roles: {c.settings['attack']}", f"Weights, seed {c.seed}")]
    canvas = Canvas(data, pivot, titles, size=(3.4, 2.0), columns=2 if len(cells) <= 4 else 4, share=False)
    for cell, left, right in zip(cells, canvas.panels[::2], canvas.panels[1::2], strict=True):
        own = rows[rows["run_id"] == cell.run_id]
        clients = range(max(int(number(cell.settings.get("clients", "")) or 0) * cell.sampled, own["client"].max() + 1))
        grids = own.pivot(index="client", columns="round", values=["byzantine_share", "weight"]).reindex(clients)
        drawn = grids["byzantine_share"].notna()
        roles = _mesh(left, grids["byzantine_share"], drawn, "Reds", (0, 1))
        weights = _mesh(right, grids["weight"], drawn, "cividis", limits)
    canvas.label_axes("Round", "Client", grid=False)
    for mesh, panel, label in ((roles, left, "Share of rounds as an attacker"), (weights, right, "Weight")):
        canvas.figure.colorbar(mesh, ax=panel, label=label, location="bottom", aspect=25)
    basis = "One seed each. A column is the mean since the evaluation before, so faster changes of role blur."
    if rows["weight"].isna().any():
        basis += " It is blank where a rule without weights was drawn."
    formats = {data.selection.contents.info[cell.run_id].format for cell in cells if cell.sampled}
    if formats - {1}:
        basis += " Light blue marks a client that was not drawn, and a weight of 0 one that was rejected."
    if 1 in formats:
        basis += " Runs stored in format 1 also give a weight of 0 to a client that was not drawn."
    return canvas.finish("Client weights", subject_of(pivot, cells[0].method), basis, {cells[0].method})


def _mesh(panel: Axes, grid: pd.DataFrame, drawn: pd.DataFrame, shades: str, limits: tuple[float, float]) -> QuadMesh:
    edges = [0, *grid.columns], np.arange(len(grid) + 1) - 0.5
    panel.locator_params("y", nbins=6, integer=True)
    mesh = panel.pcolormesh(*edges, grid, cmap=shades, clim=limits, rasterized=True)
    if not drawn.all(axis=None):
        panel.pcolormesh(*edges, np.where(drawn, np.nan, 0), cmap=_NOT_DRAWN, rasterized=True)
    return mesh
