"""The probabilities with which the server and the adversary play their actions, by round."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from orchestrator.analysis.cells import grouped
from orchestrator.analysis.figures.canvas import Canvas, caption_of, marker_spacing, seeds_phrase
from orchestrator.analysis.figures.plot_data import Plot, PlotData, subject_of
from orchestrator.analysis.pivot import Pivot

NEEDS = "a defence or an attack that chooses among actions, such as robust_tailor"
_MOST_PANELS = 16

Play = tuple[str, str, str]
"""A method, an attack and a player."""


def plots(data: PlotData) -> Iterator[Plot]:
    """A figure for each defence that plays, then those where only the adversary does."""
    for pivot in data.by_attack():
        rows = data.rows("choices", pivot.cells, ["player"]).drop_duplicates()
        played = set(zip(rows["run_id"], rows["player"], strict=True))
        plays = [
            (row[0], column[0], player)
            for row in pivot.rows
            for column in pivot.columns
            for player in ("server", "adversary")
            if any((cell.run_id, player) in played for cell in pivot.entry(row, column).cells)
        ]
        for method, same in grouped(plays, lambda play: play[0]).items():
            if any(player == "server" for _, _, player in same):
                yield from _parts(data, pivot, method, same)
                plays = [play for play in plays if play[0] != method]
        yield from _parts(data, pivot, "adversary", plays)


def _parts(data: PlotData, pivot: Pivot, name: str, plays: list[Play]) -> Iterator[Plot]:
    for part, start in enumerate(range(0, len(plays), _MOST_PANELS), 1):
        subject = subject_of(pivot, name, f"part {part}" if len(plays) > _MOST_PANELS else "")
        yield Plot(subject, partial(_draw, data, pivot, subject, plays[start : start + _MOST_PANELS]))


def _draw(data: PlotData, pivot: Pivot, subject: str, plays: list[Play]) -> Figure:
    canvas, legend = Canvas(len(plays), size=(3.4, 2.2)), {}
    entries = [pivot.entry((method,), (attack,)) for method, attack, _ in plays]
    methods = {method for method, _, _ in plays}
    for panel, entry, (method, attack, player) in zip(canvas.panels, entries, plays, strict=True):
        if player == "server":
            canvas.name(panel, f"Server, against {attack}")
        else:
            canvas.name(panel, f"Adversary, against {method}", attack)
        rows = data.rows("choices", entry.cells, ["round", "player", "action", "probability"])
        actions = rows[rows["player"] == player].groupby("action", sort=False)
        for position, (action, own) in enumerate(actions):
            look = data.palette.line(action) if player == "server" else data.palette.attack_line(action)
            legend[f"{player}: {action}"] = look
            seeds = own.pivot(index="round", columns="run_id", values="probability")
            if seeds.shape[1] > 1:  # seeds may settle on different actions, which a mean alone would hide
                panel.plot(seeds, color=look["color"], linewidth=0.5, alpha=0.45)
            spacing = marker_spacing(position, actions.ngroups) if len(seeds) > 1 else None
            panel.plot(seeds.mean(axis="columns", skipna=False), **look, markevery=spacing)
    canvas.panels[0].set_ylim(-0.03, 1.03)
    canvas.count_rounds()
    canvas.label_axes("Round", "Probability")
    basis = seeds_phrase(entries, "thin lines are single seeds")
    basis += " A point is the mean since the evaluation before."
    caption = caption_of(pivot, basis, data.notes, methods)
    ordered = dict(sorted(legend.items(), key=lambda item: not item[0].startswith("server")))
    return canvas.finish("Mixed strategies", subject, caption, ordered)
