"""Boards as Markdown, HTML and LaTeX."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from orchestrator.analysis.formats.latex import render
from orchestrator.analysis.formats.markdown import escape, grid
from orchestrator.analysis.text_table import EntryText, TextTable
from orchestrator.leaderboard.boards import COST, HARM_NAMES, Board, board_of
from orchestrator.store.audits import Verdict


def markdown(boards: Sequence[Board]) -> str:
    blocks = ["# Leaderboard"]
    for board in boards:
        blocks += [f"## {escape(board.title)}", _table(board), "### The attacks and warnings"]
        blocks += [f"**{escape(verdict.defense)}**\n\n{_findings(verdict)}" for verdict in board.verdicts]
    return "\n\n".join(blocks) + "\n"


def summary(verdict: Verdict) -> str:
    """One audit, for the terminal."""
    board = board_of([verdict])
    return "\n\n".join([f"Track {escape(board.title)}", _table(board, 1), *map(_findings, board.verdicts), ""])


def _table(board: Board, first_column: int = 0) -> str:
    lines, caption = (board.headings, *(row.texts for row in board.rows)), escape(f"{board.caption} {COST}")
    return grid([list(map(escape, texts[first_column:])) for texts in lines]) + "\n\n" + caption


def html(boards: Sequence[Board]) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(boards=boards, harms=HARM_NAMES, cost=COST)


def latex(boards: Sequence[Board]) -> str:
    """The defences and their figures, which is what fits a page."""
    tables = []
    for board in boards:
        rows = [(row.texts[1:2], [EntryText(text) for text in row.texts[2:-2]]) for row in board.rows]
        names, figures = board.headings[1:2], list(board.headings[2:-2])
        tables.append(TextTable(f"Track {board.title}", board.caption, names, figures, rows, []))
    return render(tables, [], "tab:leaderboard")


def _findings(verdict: Verdict) -> str:
    lines = [f"Tuned learning rate: {verdict.settings['lr']:g}"]
    lines += [f"{HARM_NAMES[key]}: {attack}" for key, attack in verdict.attack_labels if attack]
    return "\n".join(f"- {escape(line)}" for line in [*lines, *(f"Warning: {each}." for each in verdict.warnings)])
