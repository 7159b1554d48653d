"""The manual's tables of results, made from `results/` by the product's own commands."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

import pandas as pd
from scipy.stats import sem, t
from typer.testing import CliRunner

from orchestrator import load_results
from orchestrator.analysis.estimate import share_text
from orchestrator.audit.references import shipped_verdicts
from orchestrator.audit.subject import REFERENCES
from orchestrator.audit.track import shipped_tracks
from orchestrator.cli import app
from scripts import committee_floors, track_references

REFERENCE = Path(__file__).parents[1] / "results" / "reference"


def table(name: str, *options: str) -> str:
    """Titles become bold text, so that they stay out of the page's outline."""
    return re.sub(r"^#+ (.*)", r"**\1**", _output_of("table", str(REFERENCE / name), *options), flags=re.MULTILINE)


def draws(name: str) -> str:
    """How often RobustTailor drew each rule."""
    results = load_results(REFERENCE / name)
    runs = results.runs.query("defense == 'robust_tailor'")[["run_id", "attack"]]
    drawn = results.choices.query("player == 'server'").merge(runs).groupby(["attack", "action"])["times_chosen"].sum()
    shares = (100 * drawn / drawn.groupby("attack").transform("sum")).unstack()
    return _by_attack(shares.add_suffix(" drawn, %"))


def peaks(name: str) -> str:
    """ByzFL's measure. It chooses a round by test data, which is why `tailorbench table` does not offer it."""
    results = load_results(REFERENCE / name)
    rounds = results.rounds.merge(results.runs[["run_id", "attack", "byzantine"]])
    best = 100 * rounds.groupby(["attack", "byzantine"])["test_accuracy"].max().unstack()
    best.loc["worst case"] = best.min()
    return _by_attack(best.add_prefix("f = "))


def tracks() -> str:
    """Each track's references, with those first on which the most is at stake."""
    rows, verdicts = [], shipped_verdicts()
    for name in shipped_tracks():
        if (figures := track_references.accuracies(name, verdicts)) is None:
            raise ValueError(f"the track {name} is new or has changed: run python -m scripts.track_references")
        oracle, *alone = map(fmean, figures)
        texts = list(map(_with_interval, figures))
        rows.append((oracle - max(alone), f"| `{name}` | {' | '.join(texts)} | {100 * (oracle - max(alone)):.0f} |"))
    header = f"| Track | {' | '.join(REFERENCES)} | Points at stake |"
    return "\n".join([header, "| --- " * 5 + "|", *(line for _, line in sorted(rows, reverse=True))])


def floors() -> str:
    """Those of `committee` on each track, with its default features and on plain pixels."""
    stored, rows = json.loads(committee_floors.FILE.read_text()), []
    for track, features in committee_floors.ROWS:
        *shares, prices = stored[track][features].values()
        name = f"`{track}`" + ", on pixels" * (features == "inputs")
        rows.append([name, *map(_with_interval, shares), f"{fmean(prices):,.0f}×"])
    return markdown_table(["Track", "Under `runner_up`", "Floor", "Floor of the worst class", "A prediction"], rows)


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "&#124;") for cell in line) + " |" for line in lines)


def _with_interval(shares: Sequence[float]) -> str:
    return share_text(fmean(shares), t.ppf(0.975, len(shares) - 1) * sem(shares))


def _output_of(*arguments: str) -> str:
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    if done.exit_code:
        raise RuntimeError(done.output)
    return done.stdout.strip()


def _by_attack(figures: pd.DataFrame) -> str:
    rows = [[attack, *(f"{figure:.1f}" for figure in row)] for attack, row in figures.iterrows()]
    return markdown_table(["attack", *figures], rows)
