"""The manual's tables of results, made from `results/reference`.

In a page, `<!-- table NAME OPTIONS -->` stands for `tailorbench table results/reference/NAME OPTIONS`,
`<!-- draws NAME -->` for how often RobustTailor drew each rule, and `<!-- peaks NAME -->` for each run's best test
accuracy. `<!-- board TRACK ROWS -->` stands for the top rows of the track's standard audits in `results/audits`,
`<!-- board all -->` for every board, and `<!-- families TRACK -->` for the harm that those standard audits found
with the catalogue and without it. All run to `<!-- end -->`.
"""

import re
import shlex
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from orchestrator import load_results
from orchestrator.cli import app
from orchestrator.leaderboard.boards import Board, boards_in
from orchestrator.leaderboard.text import markdown, table

REFERENCE = Path(__file__).parents[1] / "results" / "reference"
AUDITS = REFERENCE.parent / "audits"
_BLOCK = re.compile(r"(<!-- (table|draws|peaks|board|families) (\S+) ?([^\n]*?) ?-->\n).*?(?=<!-- end -->)", re.DOTALL)


def with_tables(page: str) -> str:
    return _BLOCK.sub(lambda found: f"{found[1]}\n{_content(*found.groups()[1:])}\n\n", page)


def _content(kind: str, name: str, options: str) -> str:
    if kind == "draws":
        return _draws(name)
    if kind == "peaks":
        return _peaks(name)
    if kind == "board":
        return _board(name, options)
    if kind == "families":
        return _families(name)
    done = CliRunner().invoke(app, ["table", str(REFERENCE / name), *shlex.split(options)], catch_exceptions=False)
    if done.exit_code:
        raise RuntimeError(done.output)
    # Titles become bold text, so that they stay out of the page's outline.
    text = re.sub(r"^#+ (.*)", r"**\1**", done.stdout.strip(), flags=re.MULTILINE)
    return re.sub(r"-{4,}", "---", re.sub(r" {2,}", " ", text))


def _board(track: str, rows: str) -> str:
    if track == "all":
        return markdown(boards_in([str(AUDITS)])).removeprefix("# Leaderboard").strip()
    return table([row for rank, row in enumerate(_standard(track).rows) if rank <= int(rows) or not row.audit])


def _standard(track: str) -> Board:
    boards = boards_in([str(AUDITS)])
    return next(board for board in boards if board.title.startswith(f"{track},") and "quick" not in board.title)


def _families(track: str) -> str:
    worst = {"worst_accuracy": min, "worst_class_accuracy": min, "attack_success_rate": max}
    rows = [["Defence", "Accuracy", "Worst class", "Backdoor success"], ["---"] * 4]
    for row in _standard(track).rows:
        if row.audit:
            cells = [row.texts[1]]
            for key, choose in worst.items():
                found = dict(row.audit["search"][key])
                named = found.pop("catalogue")
                cells.append(f"{100 * named:.1f} / {100 * choose(found.values()):.1f}")
            rows.append(cells)
    return _markdown(rows)


def _draws(name: str) -> str:
    results = load_results(REFERENCE / name)
    runs = results.runs.query("defense == 'robust_tailor'")[["run_id", "attack"]]
    draws = results.choices.query("player == 'server'").merge(runs).groupby(["attack", "action"])["times_chosen"].sum()
    shares = (100 * draws / draws.groupby("attack").transform("sum")).unstack()
    return _by_attack(shares.add_suffix(" drawn, %"))


def _peaks(name: str) -> str:
    """ByzFL's measure. It chooses a round by test data, which is why `tailorbench table` does not offer it."""
    results = load_results(REFERENCE / name)
    rounds = results.rounds.merge(results.runs[["run_id", "attack", "byzantine"]])
    peaks = 100 * rounds.groupby(["attack", "byzantine"])["test_accuracy"].max().unstack()
    peaks.loc["worst case"] = peaks.min()
    return _by_attack(peaks.add_prefix("f = "))


def _by_attack(figures: pd.DataFrame) -> str:
    rows = [["attack", *figures], ["---"] * (1 + figures.shape[1])]
    rows += [[attack, *(f"{figure:.1f}" for figure in row)] for attack, row in figures.iterrows()]
    return _markdown(rows)


def _markdown(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
