"""The manual's blocks that show the shipped verdicts. A board is named by its title, or by its track alone."""

from functools import cache
from pathlib import PurePosixPath

from orchestrator.analysis.formats.markdown import escape
from orchestrator.leaderboard import captions
from orchestrator.leaderboard.audits import audits_in
from orchestrator.leaderboard.boards import Board, boards_of
from orchestrator.leaderboard.page import html
from orchestrator.store.audits import SHIPPED
from scripts.result_tables import markdown_table

PAGE = "board.html"
"""In the built site."""


@cache
def shipped_boards() -> list[Board]:
    return boards_of(audits_in([SHIPPED]))


def find(name: str) -> Board:
    """A track's name stands for its first board, which is that of today's standard audits if it has one."""
    for board in shipped_boards():
        if name in (board.title, board.basis.track.name):
            return board
    raise ValueError(f"no shipped board is called {name}: take one of {[each.title for each in shipped_boards()]}")


def board(name: str, last_rank: str) -> str:
    """The top of one board, with the references, and with the columns that a README has room for."""
    found = find(name)
    headings, *lines = found.lines("gap", "division", "cost", "seeds", "warnings")
    ranks = (int(row.texts.get("rank") or 0) for row in found.rows)
    return _table([headings, *(line for line, rank in zip(lines, ranks, strict=True) if rank <= int(last_rank))])


def threat(name: str) -> str:
    return escape(captions.threat(find(name)))


def finding(name: str) -> str:
    return escape(captions.finding(find(name)))


def picture(name: str, path: str) -> str:
    """`path` is as the page must write it. The text holds the figures, so that a stale picture is noticed."""
    if (file := PurePosixPath(path)).suffix != ".png" or str(file.parent) not in (".", "docs"):
        raise ValueError(f"{path} must be a PNG file in docs")
    found = find(name)
    ranges = (
        f"{row.name} {'' if row.floor is None else f'{100 * row.floor:.1f} to '}{100 * row.worst.mean:.1f}"
        for row in found.rows
    )
    text = f"The worst {found.measure} on {found.title}, in percent: {'; '.join(ranges)}"
    return f"![{escape(text).replace('[', '(').replace(']', ')')}]({path})"


def boards() -> str:
    blocks = []
    for each in shipped_boards():
        remarks = " ".join([captions.finding(each), *captions.caveats(each)]).strip()
        blocks += [f"### {escape(each.title)}", escape(captions.threat(each)), _table(each.lines()), escape(remarks)]
    return "\n\n".join(filter(None, blocks))


def families(name: str) -> str:
    """The worst validation figure of the catalogue, and that of the other families, in each audit of a board."""
    worst = {"worst_accuracy": min, "worst_class_accuracy": min, "attack_success_rate": max}
    lines = [["Defence", "Accuracy", "Worst class", "Backdoor success"]]
    for row in find(name).defenses:
        assert row.audit
        lines.append([row.name])
        for harm, choose in worst.items():
            found = dict(getattr(row.audit.verdict.search, harm) or {})
            pair = found.pop("catalogue", None), choose(found.values(), default=None)
            lines[-1].append(" / ".join("none" if figure is None else f"{100 * figure:.1f}" for figure in pair))
    return _table(lines)


def link() -> str:
    return f"This site holds [that page for the shipped verdicts]({PAGE})."


def page() -> str:
    return html(shipped_boards())


def _table(lines: list[list[str]]) -> str:
    headings, *rows = ([escape(text) for text in line] for line in lines)
    return markdown_table(headings, rows)
