"""The probabilities with which the server and the adversary play their actions, by round."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from orchestrator.analysis.figures.canvas import Canvas, marker_spacing
from orchestrator.analysis.figures.plot_data import Plot, PlotData, subject_of
from orchestrator.analysis.pivot import Pivot

_MOST_PANELS = 16

Play = tuple[str, str, str]
"""A method, an attack and a player."""


def plots(data: PlotData) -> Iterator[Plot]:
    """A figure for each defence that plays, then those where only the adversary does."""
    for pivot in data.by_attack():
        played = set(data.rows("choices", pivot.cells, ["player"]).drop_duplicates().itertuples(index=False))
        plays = [
            (row[0], column[0], player)
            for row in pivot.rows
            for column in pivot.columns
            for player in ("server", "adversary")
            if any((cell.run_id, player) in played for cell in pivot.entry(row, column).cells)
        ]
        servers = [method for method, _, player in plays if player == "server"]
        figures = {method: [play for play in plays if play[0] == method] for method in servers}
        for name, same in [*figures.items(), ("adversary", [play for play in plays if play[0] not in servers])]:
            for part, start in enumerate(range(0, len(same), _MOST_PANELS), 1):
                subject = subject_of(pivot, name, f"part {part}" if len(same) > _MOST_PANELS else "")
                yield Plot(subject, partial(_draw, data, pivot, subject, same[start : start + _MOST_PANELS]))


def _draw(data: PlotData, pivot: Pivot, subject: str, plays: list[Play]) -> Figure:
    titles = [
        [f"Server, against {attack}"] if player == "server" else [f"Adversary, against {method}", attack]
        for method, attack, player in plays
    ]
    canvas = Canvas(data, pivot, titles, size=(3.4, 2.2))
    entries = [pivot.entry((method,), (attack,)) for method, attack, _ in plays]
    for panel, entry, (_, _, player) in zip(canvas.panels, entries, plays, strict=True):
        rows = data.rows("choices", entry.cells, ["round", "player", "action", "probability"])
        actions = rows[rows["player"] == player].groupby("action", sort=False)
        for position, (action, own) in enumerate(actions):
            look = data.palette.line(action) if player == "server" else data.palette.attack_line(action)
            canvas.legend[f"{player}: {action}"] = look
            seeds = own.pivot(index="round", columns="run_id", values="probability")
            if seeds.shape[1] > 1:  # seeds may settle on different actions, which a mean alone would hide
                panel.plot(seeds, color=look["color"], linewidth=0.5, alpha=0.45)
            spacing = marker_spacing(position, actions.ngroups) if len(seeds) > 1 else None
            panel.plot(seeds.mean(axis="columns", skipna=False), **look, markevery=spacing)
    canvas.panels[0].set_ylim(-0.03, 1.03)
    canvas.label_axes("Round", "Probability")
    canvas.legend = dict(sorted(canvas.legend.items(), key=lambda item: not item[0].startswith("server")))
    basis = f"{canvas.seeds('thin lines are single seeds', entries)} A point is the mean since the evaluation before."
    return canvas.finish("Mixed strategies", subject, basis, {method for method, _, _ in plays})
