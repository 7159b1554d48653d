"""Tables that go into a paper as they are."""

import shutil
import subprocess

import numpy as np
import pytest
from scipy.stats import ttest_rel

from fl_core import InputError
from orchestrator import make_table
from tests.orchestrator.analysis.test_table import lines, row

SEEDS = {
    "oracle": (0.99, 0.98, 0.99, 0.97),
    "krum": (0.90, 0.93, 0.91, 0.92),
    "comed": (0.91, 0.90, 0.92, 0.91),
    "mean": (0.50, 0.56, 0.52, 0.51),
}


@pytest.fixture
def four(sweep):
    for defense, values in SEEDS.items():
        sweep.seeds(*values, defense=defense)
    return sweep.open()


def test_p_values_are_paired_and_corrected_by_holm(four):
    found = {line["defense"]: line["p_value"] for line in lines(four, baseline="krum") if line["attack"] == "none"}
    raw = sorted((ttest_rel(SEEDS[name], SEEDS["krum"]).pvalue, name) for name in ("oracle", "comed", "mean"))
    expected = np.maximum.accumulate([min(p * factor, 1) for (p, _), factor in zip(raw, (3, 2, 1), strict=True)])
    assert [float(found[name]) for _, name in raw] == pytest.approx(expected)
    assert found["krum"] == ""


def test_bold_marks_the_best_defence_and_those_not_separable_from_it(four):
    text = make_table(four, bold=True)
    assert [name for name in SEEDS if row(text, name)[0].startswith("**")] == ["krum", "comed"]
    assert make_table(four, bold=True, format="latex").count(r"\textbf{") == 4


def test_best_follows_the_metrics_direction(sweep):
    for defense, seconds in (("krum", 3.0), ("comed", 1.0)):
        sweep.add(defense=defense, run={"train_seconds": seconds})
    text = make_table(sweep.open(), metric="seconds_per_round", bold=True)
    assert (row(text, "krum")[0], row(text, "comed")[0]) == ("30.00", "**10.00**")


def test_the_deviation_and_a_second_metric(four):
    text = make_table(four, spread="std", also="tail_accuracy")
    assert row(text, "krum")[0] == "91.5 ± 1.3 / 90.5 ± 1.3"
    assert "standard deviation over 4 seeds" in text


def test_a_worst_case_over_any_setting_says_when_it_lacks_one(sweep):
    for mu, accuracy in ((0, 0.9), (0.5, 0.6), (0.9, 0.7)):
        sweep.add(accuracy, defense="krum", mu=mu)
        sweep.add(accuracy + 0.05, defense="comed", mu=mu, status="missing" if mu == 0.5 else "completed")
    text = make_table(sweep.open(), worst_over="mu", bold=True)
    assert row(text, "krum") == ["**60.0**"] * 2
    assert row(text, "comed") == ["75.0 (incomplete)"] * 2
    assert "worst mean over mu (0, 0.5, 0.9)" in text


def test_a_caption_gives_what_can_flip_a_ranking(sweep):
    for name, lr in (("Ours", 0.1), ("Theirs", 0.01)):
        sweep.add(variant=name, keys=["lr"], lr=lr, run={"public_samples": 1200})
    text = make_table(sweep.open())
    assert "The server holds 1,200 public samples. Ours has lr=0.1; Theirs has lr=0.01." in text


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_with_a_caption_and_a_label_compiles(four, tmp_path):
    options = {"bold": True, "baseline": "best", "also": "tail_accuracy", "caption": "100% & more", "label": "tab:a_b"}
    table = make_table(four, format="latex", **options)
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{chr(10)}{table}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, capture_output=True)
    assert r"\newlabel{tab:a_b}{{1}" in (tmp_path / "paper.aux").read_text()
    with pytest.raises(InputError, match="is not allowed"):
        make_table(four, format="latex", label=r"a}\input{b")
