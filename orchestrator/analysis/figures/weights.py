"""Each client's weight by round, beside its true role."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from orchestrator.analysis.cells import CellResult
from orchestrator.analysis.figures.canvas import Canvas, caption_of
from orchestrator.analysis.figures.plot_data import Plot, PlotData, subject_of
from orchestrator.analysis.matching import number
from orchestrator.analysis.pivot import Pivot

NEEDS = "a defence that weighs or selects clients"
_NOT_DRAWN = "#c6e6f5"  # in neither of the colour scales


def plots(data: PlotData) -> Iterator[Plot]:
    for pivot in data.by_attack():
        for row in pivot.rows:
            if row[0] == data.palette.reference:  # its weights are the roles
                continue
            # One seed stands for an entry, since seeds need not share their attackers.
            done = ([cell for cell in pivot.entry(row, column).cells if cell.done] for column in pivot.columns)
            cells = [min(seeds, key=lambda cell: int(cell.seed)) for seeds in done if seeds]
            weighed = set(data.rows("clients", cells, ["weight"]).dropna()["run_id"].unique())
            if cells := [cell for cell in cells if cell.run_id in weighed]:
                yield Plot(subject_of(pivot, row[0]), partial(_draw, data, pivot, cells))


def _draw(data: PlotData, pivot: Pivot, cells: list[CellResult]) -> Figure:
    rows = data.rows("clients", cells, ["round", "client", "byzantine_share", "weight"])
    lowest, highest = min(0, rows["weight"].min()), rows["weight"].max() or 1
    canvas = Canvas(2 * len(cells), columns=2 if len(cells) <= 4 else 4, size=(3.4, 2.0), share=False)
    for cell, left, right in zip(cells, canvas.panels[::2], canvas.panels[1::2], strict=True):
        own = rows[rows["run_id"] == cell.run_id]
        canvas.name(left, f"True roles: {cell.settings['attack']}")
        canvas.name(right, f"Weights, seed {cell.seed}")
        clients = range(int(number(cell.settings.get("clients", "")) or 0) if _is_sampled(cell) else 0)
        clients = range(max(len(clients), own["client"].max() + 1))
        roles = _mesh(left, own, clients, "byzantine_share", "Reds", (0, 1))
        weights = _mesh(right, own, clients, "weight", "cividis", (lowest, highest))
    canvas.label_axes("Round", "Client", grid=False)
    for mesh, panels, label in (
        (roles, canvas.panels[::2], "Share of rounds as an attacker"),
        (weights, canvas.panels[1::2], "Weight"),
    ):
        canvas.figure.colorbar(mesh, ax=panels[-1], label=label, location="bottom", aspect=25)
    basis = "One seed each. A column is the mean since the evaluation before, so faster changes of role blur."
    if rows["weight"].isna().any():
        basis += " It is blank where a rule without weights was drawn."
    formats = {data.selection.contents.info[cell.run_id].format for cell in cells if _is_sampled(cell)}
    if formats - {1}:
        basis += " Light blue marks a client that was not drawn, and a weight of 0 one that was rejected."
    if 1 in formats:
        basis += " Runs stored in format 1 also give a weight of 0 to a client that was not drawn."
    caption = caption_of(pivot, basis, data.notes, {cells[0].method})
    return canvas.finish("Client weights", subject_of(pivot, cells[0].method), caption)


def _is_sampled(cell: CellResult) -> bool:
    return cell.settings.get("clients_per_round", "none") != "none"


def _mesh(
    panel: Axes, rows: pd.DataFrame, clients: range, column: str, shades: str, limits: tuple[float, float]
) -> QuadMesh:
    grid = rows.pivot(index="client", columns="round", values=column).reindex(clients)
    drawn = rows.pivot(index="client", columns="round", values="byzantine_share").reindex(clients).notna()
    edges = [0, *grid.columns], np.arange(len(grid) + 1) - 0.5
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    panel.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    mesh = panel.pcolormesh(*edges, grid, cmap=shades, vmin=limits[0], vmax=limits[1], rasterized=True)
    if not drawn.all(axis=None):
        panel.pcolormesh(*edges, np.where(drawn, np.nan, 0), cmap=ListedColormap([_NOT_DRAWN]), rasterized=True)
    return mesh
