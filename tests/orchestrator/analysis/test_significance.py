"""How often a difference is found, in seeded simulations."""

import numpy as np
import pytest
from scipy.stats import binom, ttest_rel

from orchestrator import make_table
from orchestrator.analysis.cells import CellResult
from orchestrator.analysis.comparison import Best, Named
from orchestrator.analysis.metrics import ShownMetric
from orchestrator.analysis.pivot import WORST, Pivot
from tests.orchestrator.analysis.test_table import line, lines, row


def compared(values, baseline, column=("0",)):
    """A column's differences, of accuracies by row, attack and seed. NaN is a run that failed."""
    placed, by_run = {}, {}
    for (i, j, seed), value in np.ndenumerate(values):
        status = "failed" if np.isnan(value) else "completed"
        cell = CellResult(f"{i} {j} {seed}", status, "", "", {"seed": str(seed)})
        placed.setdefault(((str(i),), (str(j),)), []).append(cell)
        by_run[cell.run_id] = value
    rows, attacks = ([(str(at),) for at in range(size)] for size in values.shape[:2])
    table = Pivot(ShownMetric("", "", values=by_run), ("defense",), ("attack",), (), rows, attacks, placed, {})
    found = baseline.differences(table)
    return [found[each, column] for each in rows]


def noise(random, rows, seeds, attacks=1, spread=0.01):
    """Equal rows, which share what a seed does to all."""
    return 0.7 + 0.03 * random.normal(size=seeds) + spread * random.normal(size=(rows, attacks, seeds))


def uneven(random):
    values = noise(random, 7, 5, spread=np.geomspace(0.002, 0.05, 7)[:, None, None])
    values[random.integers(7, size=3), 0, random.integers(5, size=3)] = np.nan
    return values


def false_findings(differences):
    others = [each for each in differences if not each.is_baseline]
    tested = any(each.p_value < 0.05 for each in others)
    return tested, any(abs(each.estimate.mean) > each.margin for each in others)


def assert_level(findings):
    assert np.all(np.sum(findings, axis=0) <= binom.ppf(0.95, len(findings), 0.05))


@pytest.mark.long
@pytest.mark.parametrize(
    ("draw", "tables"),
    [
        pytest.param(lambda random: noise(random, 7, 5), 600, id="7 rows, 5 seeds"),
        pytest.param(lambda random: noise(random, 15, 15), 300, id="15 rows, 15 seeds"),
        pytest.param(uneven, 600, id="unequal variances and missing seeds"),
        pytest.param(lambda random: random.binomial(100, 0.97, (7, 1, 3)) / 100, 300, id="a small test set"),
    ],
)
def test_equal_rows_differ_from_the_best_in_at_most_5_percent_of_columns(draw, tables):
    random = np.random.default_rng(0)
    assert_level([false_findings(compared(draw(random), Best())) for _ in range(tables)])


@pytest.mark.long
@pytest.mark.parametrize("baseline", [Best(), Named("defense", "0")], ids=["best", "named"])
def test_equal_worst_cases_differ_in_at_most_5_percent_of_tables(baseline):
    """One row has one bad attack and the other six, whose lowest mean is too low by chance."""
    random, findings = np.random.default_rng(1), []
    for _ in range(300):
        values = noise(random, 2, 8, attacks=6, spread=np.array([0.001, 0.02])[:, None, None])
        values[0, 1:] += 0.1
        findings.append(false_findings(compared(values, baseline, WORST)))
    assert_level(findings)


@pytest.mark.parametrize(("rows", "seeds", "gap"), [(7, 5, 0.05), (15, 15, 0.02)])
def test_a_real_difference_is_still_found(rows, seeds, gap):
    random, found = np.random.default_rng(2), 0
    for _ in range(40):
        values = noise(random, rows, seeds)
        values[0] -= gap
        found += not compared(values, Best())[0].leads
    assert found >= 36


def test_two_rows_get_the_plain_paired_test(sweep):
    krum, comed = (0.90, 0.93, 0.91, 0.92), (0.88, 0.92, 0.87, 0.90)
    sweep.seeds(*krum, defense="krum")
    sweep.seeds(*comed, defense="comed")
    found, expected = line(lines(sweep.open(), baseline="best"), defense="comed", attack="none"), ttest_rel(comed, krum)
    figures = [float(found[name]) for name in ("p_value", "difference_ci_low", "difference_ci_high")]
    assert figures == pytest.approx([expected.pvalue, *expected.confidence_interval()])


def test_an_erratic_best_row_does_not_shelter_one_that_another_clearly_beats(sweep):
    for name, values in {"wild": (1, 0.5, 1), "steady": (0.8, 0.81, 0.8), "poor": (0.5, 0.5, 0.51)}.items():
        sweep.seeds(*values, defense=name)
    sweep.add(0.2, defense="once")
    text = make_table(sweep.open(), bold=True)
    assert [row(text, name)[0].startswith("**") for name in ("wild", "steady", "poor")] == [True, True, False]
    assert row(text, "once")[0] == "20.0 (n=1, untested)"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("baseline", ["best", "krum", "attack=none"])
def test_infinite_and_missing_figures_are_compared_without_a_test(sweep, baseline):
    error = {"metrics": {"rmse": (9, 3)}, "info": {"rmse": (False,)}}
    sweep.seeds(None, None, defense="krum", **error)
    sweep.seeds(None, None, defense="mean", status="diverged", **error)
    sweep.add(defense="krum", attack="alie", status="missing")
    found = lines(sweep.open(), metric="rmse", baseline=baseline, bold=True)
    assert {each["p_value"] for each in found} == {""}
    assert [each["bold"] for each in found] == ["True", "False", "True", "False", "False", "False"]
