import html
import json
import re
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from fl_core.ground.errors import InputError
from orchestrator import load_results, make_report, make_table, run_search, run_sweep, run_tuning
from orchestrator.cli import app
from orchestrator.search.candidates import Candidate
from orchestrator.search.halving import Rungs
from orchestrator.search.sampler import Sampler
from orchestrator.space.plan import Planner
from orchestrator.space.search_block import Asha
from orchestrator.space.space import load_space
from orchestrator.store.folder import Folder
from orchestrator.store.manifest import Manifest
from orchestrator.store.searches import StoredCandidate, StoredSearch
from tests.trials import reverse

BASE = {"byzantine": 3, "batch_size": 8, "lr": 0.1, "rounds": 60, "eval_every": 20, "validation_fraction": 0.2}
EPSILON = {"attack.epsilon": {"low": 0.01, "high": 1000, "log": True}}
BROKEN = """
from fl_core import Rule, register

@register("broken")
class Broken(Rule):
    def combine(self, updates, context):
        if updates.norms.max() > 1e6:
            raise KeyError("slip")
        return updates.mean
"""


def space(base=None, grid=None, **search):
    return {
        "base": BASE | {"defense": "krum", "attack": "reverse"} | (base or {}),
        "grid": grid,
        "resources": {"clients_per_actor": 0},
        "search": {"goal": "minimize", "over": EPSILON, "trials": 4, "final_seeds": [100]} | search,
    }


def runs_in(folder):
    return pd.read_parquet(folder / "runs")


@pytest.mark.slow
def test_it_finds_krums_weakness_to_a_small_epsilon(cluster, tmp_path):
    outcome = run_search(space(trials=16, asha={"min_rounds": 20}, final_seeds=[100, 101]), tmp_path)
    assert outcome.best["attack.epsilon"] < 3
    assert outcome.score < max(candidate["score"] for candidate in outcome.candidates) - 0.2

    runs = runs_in(tmp_path)
    tried, final = runs[runs.origin == "search"], runs[runs.origin == "grid"]
    assert outcome.score == tried[tried.status == "completed"].validation_accuracy.min()
    stopped = tried[tried.status == "stopped"]
    assert len(stopped) and stopped.final_accuracy.isna().all()
    assert set(pd.read_parquet(tmp_path / "rounds").set_index("run_id").loc[stopped.run_id, "round"]) == {20}
    assert sorted(final.seed) == [100, 101] and set(load_results(tmp_path).cells.run_id) == set(final.run_id)
    assert "run(s) of a search are left out" in make_table(load_results(tmp_path))

    again = run_search(space(trials=16, asha={"min_rounds": 20}, final_seeds=[100, 101]), tmp_path)
    assert (again.best, again.final.ran) == (outcome.best, ()) and runs_in(tmp_path).equals(runs)


@pytest.mark.long
def test_a_defence_is_scored_by_its_worst_attack_and_divergence_by_zero(without_ray, tmp_path):
    attacks = {"attack": [reverse(0.5), reverse(1e30)]}
    rules = {"defense": ["mean", "comed", "bulyan"]}
    outcome = run_search(space(grid=attacks, goal="maximize", over=rules, trials=10), tmp_path)
    by_rule = {candidate["settings"]["defense"]: candidate for candidate in outcome.candidates}
    tried = runs_in(tmp_path).query("origin == 'search'")
    assert len(tried) == 4  # equal candidates share their cells
    assert by_rule["mean"]["score"] == 0 and "4f + 3" in by_rule["bulyan"]["note"]
    assert outcome.best == {"defense": "comed"}
    assert outcome.score == tried[tried.defense == "comed"].validation_accuracy.min()


@pytest.mark.long
def test_a_search_takes_a_metrics_validation_figure_and_its_direction(without_ray, tmp_path):
    attacks = {"attack": ["none", reverse(1e30)]}
    search = {"metric": "perplexity", "over": {"defense": ["mean", "comed"]}, "trials": 2}
    document = space({"metrics": ["perplexity"]}, attacks, asha={"min_rounds": 20}, **search)
    outcome = run_search(document, tmp_path)
    tried = outcome.final.results.runs.query("origin == 'search' and defense == 'comed'")
    assert (outcome.best, outcome.score) == ({"defense": "comed"}, tried.validation_perplexity.max())
    assert {candidate["score"] for candidate in outcome.candidates} == {outcome.score, float("inf")}
    assert outcome.metric == "perplexity"


@pytest.mark.parametrize(("goal", "winner"), [("minimize", 1), ("maximize", 10)])
def test_a_search_takes_a_figure_that_a_piece_reports(without_ray, tmp_path, goal, winner):
    search = {"metric": "alie.z", "over": {"attack.z": [1, 10]}, "trials": 2, "goal": goal}
    outcome = run_search(space({"attack": "alie", "rounds": 2}, **search), tmp_path)
    assert (outcome.best, outcome.score) == ({"attack.z": winner}, winner)


def test_a_search_for_a_figure_that_nothing_reports_ends_early(without_ray, tmp_path):
    with pytest.raises(InputError, match=r"Did you mean 'alie.z'"):
        run_search(space({"attack": "alie", "rounds": 2}, metric="alie.x", over={"lr": [0.1]}, trials=1), tmp_path)


def test_a_diverged_candidate_loses_a_tie():
    tried = [StoredCandidate({}, {"lr": lr}, "finished", 0.0, None, [], diverged=lr > 1) for lr in (9, 1)]
    assert StoredSearch("abc", "maximize", 2, {}, tried).ranked[0].settings == {"lr": 1}


SHORT = {"model": "logreg", "rounds": 6, "eval_every": 2}
HALVING = {"min_rounds": 2, "reduction": 2}


def test_an_interrupted_search_goes_on_to_its_budget(without_ray, tmp_path):
    without_ray.lanes, without_ray.cut_at = 3, 2
    with pytest.raises(OSError, match="cut off"):
        run_search(space(SHORT, trials=6), tmp_path)
    (journal,) = (tmp_path / "search").iterdir()
    before = [entry["settings"] for entry in json.loads(journal.read_text())["candidates"]]
    assert "2 finished, 3 running, 1 not yet tried" in CliRunner().invoke(app, ["status", str(tmp_path)]).stdout
    without_ray.cut_at = None
    candidates = run_search(space(SHORT, trials=6), tmp_path).candidates
    assert [candidate["settings"] for candidate in candidates[:5]] == before
    assert [candidate["state"] for candidate in candidates] == ["finished"] * 6
    assert len(without_ray.trained) == len(set(without_ray.trained)) == 7


@pytest.mark.long
def test_a_search_in_parts_stops_the_same_candidates_as_one_in_a_piece(without_ray, tmp_path):
    def searched(folder, trials):
        return run_search(space(SHORT, trials=trials, asha=HALVING), tmp_path / folder).candidates

    assert "stopped" in [candidate["state"] for candidate in searched("parts", 6)]
    assert searched("parts", 9) == searched("whole", 9)
    assert len(list((tmp_path / "parts" / "search").iterdir())) == 1


def test_a_stored_score_counts_only_for_the_runs_that_gave_it(without_ray, tmp_path):
    document = space(SHORT, trials=2, asha=HALVING)
    first = run_search(document, tmp_path)
    (journal,) = (tmp_path / "search").iterdir()
    stored = json.loads(journal.read_text())
    for entry in stored["candidates"]:  # as if they had run under other defaults
        entry |= {"state": "stopped", "score": 0.001, "run_ids": ["0" * 16]}
    journal.write_text(json.dumps(stored))
    assert run_search(document, tmp_path).candidates == first.candidates


def test_a_failed_candidate_cannot_win_and_is_tried_again(without_ray, tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    document = space(SHORT | {"attack": reverse(1e9)}, over={"defense": ["broken", "comed"]}, trials=3) | {
        "plugins": [str(tmp_path / "broken.py")]
    }
    for trained in (3, 4):
        outcome = run_search(document, tmp_path)
        assert (outcome.best, len(without_ray.trained)) == ({"defense": "comed"}, trained)
        assert ("failed", "KeyError: 'slip'") in [(each["state"], each["note"]) for each in outcome.candidates]


def test_tuning_never_passes_off_its_first_value_as_the_best(without_ray, tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    grid = space(SHORT | {"defense": "broken"}, {"attack": ["none", reverse(1e9)]}) | {"search": None}
    tuned = partial(run_tuning, grid | {"plugins": [str(tmp_path / "broken.py")]}, {"lr": [1e-6, 0.3]}, tmp_path)
    assert tuned().best == {"broken": {"lr": 0.3}}  # although every candidate fails under one attack
    with pytest.raises(InputError, match="broken cannot be tuned, since none of its runs has a detection_auc"):
        tuned(metric="detection_auc")


@pytest.mark.parametrize(("goal", "order"), [("maximize", ["<b>", "krum"]), ("minimize", ["krum", "<b>"])])
def test_status_and_report_rank_the_finished_candidates_of_a_search(tmp_path, goal, order):
    tried = [("krum", "finished", 0.25), ("mean", "stopped", 0.9), ("<b>", "finished", 0.5)]
    candidates = [StoredCandidate({}, {"defense": rule}, state, score, None, []) for rule, state, score in tried]
    Manifest("hunt").write(Folder(tmp_path))
    StoredSearch("abc", goal, 5, {"search": {"goal": goal}}, candidates).write(Folder(tmp_path))
    (tmp_path / "search" / "cut.json").write_text('{"format": 1, "go')

    status = CliRunner().invoke(app, ["status", str(tmp_path)]).stdout
    assert "search/abc.json: 2 finished, 1 stopped, 2 not yet tried" in status
    assert re.findall("defense=(.*)", status) == order and "25.0%  defense=krum" in status
    assert "cut.json is damaged" in status and "earlier release" not in status
    report = Path(make_report(load_results(tmp_path))).read_text()
    assert re.findall("defense=(.*?)</li>", report) == list(map(html.escape, order)) and f"goal: {goal}" in report


def test_a_search_of_an_earlier_release_does_not_pass_for_todays(tmp_path):
    Manifest("hunt").write(Folder(tmp_path))
    finished = StoredCandidate({}, {"defense": "centered_clipping"}, "finished", 0.03)
    StoredSearch("abc", "maximize", 1, {}, [finished], format=2).write(Folder(tmp_path))
    assert "under the defaults of an earlier release" in CliRunner().invoke(app, ["status", str(tmp_path)]).stdout


def test_no_choice_is_repeated_while_another_is_untried():
    sampler = Sampler(load_space(space(over={"lr": [0.1, 0.2, 0.3], "mu": [0, 0.5]})).search)
    assert len({str(sampler.ask().settings) for _ in range(6)}) == 6
    assert sampler.ask().settings["lr"] in (0.1, 0.2, 0.3)


@pytest.mark.long
def test_a_search_ends_with_the_fresh_seeds_alone_in_a_folder_that_holds_a_grid(without_ray, tmp_path):
    document = space({"attack": reverse(2)}, over={"lr": [0.1]}, trials=1, final_seeds=[100, 101])
    run_sweep(document | {"search": None, "grid": {"defense": ["krum", "comed"]}}, tmp_path)
    (tmp_path / "space.json").write_text(json.dumps(document))
    table = CliRunner().invoke(app, ["search", str(tmp_path / "space.json"), "--out", str(tmp_path)]).stdout
    assert "over 2 seeds" in table and "only seed=100 or 101" in table and "comed" not in table


def test_a_searched_piece_keeps_its_options_from_the_file():
    document = load_space(space({"defense.pre": "nnm"}, {"attack.epsilon": [1, 2]}))
    cells = Planner.for_space(document).cells(document.with_base({"defense": "comed", "attack": "reverse"}))
    assert [(cell.settings.defense.label, cell.settings.attack.epsilon) for cell in cells] == [
        ("comed(pre=[nnm])", 1),
        ("comed(pre=[nnm])", 2),
    ]


def test_another_scale_is_another_search(without_ray, tmp_path):
    for log in (True, False):
        run_search(
            space(SHORT | {"attack": reverse(1)}, over={"lr": {"low": 0.1, "high": 1, "log": log}}, trials=1), tmp_path
        )
    assert len(list((tmp_path / "search").iterdir())) == 2


def test_halving_waits_for_every_seed():
    rungs = Rungs(Asha(min_rounds=10), "maximize")
    for _ in range(3):
        other, cells = candidate_and_cells(seed=[0, 1])
        for cell, accuracy in zip(cells, (0.5, 0.9), strict=True):
            rungs.record(other, cell, 10, accuracy)
    candidate, cells = candidate_and_cells(seed=[0, 1])
    assert rungs.losing_score(candidate, rungs.record(candidate, cells[0], 10, 0.65)) is None
    assert rungs.losing_score(candidate, rungs.record(candidate, cells[1], 10, 0.65)) == 0.65


def test_halving_never_stops_for_rivals_that_have_met_only_the_mild_attack():
    rungs = Rungs(Asha(min_rounds=10), "maximize")
    for accuracies in ([0.95], [0.95], [0.9, 0.5], [0.2], [0.9, 0.8]):
        candidate, cells = candidate_and_cells()
        for cell, accuracy in zip(cells, accuracies, strict=False):
            rungs.record(candidate, cell, 10, accuracy)
    assert rungs.losing_score(candidate, 10) is None


def candidate_and_cells(**axes):
    grid = load_space({"grid": axes or {"attack": ["alie", "mimic"]}})
    cells = Planner.for_space(grid).cells(grid)
    return Candidate({}, cells=cells), cells


@pytest.mark.parametrize(
    ("goal", "first", "second", "expected"),
    [
        ("maximize", 0.8, 0.7, [None, None]),  # not stopped for a slightly lower figure on the mild attack
        ("maximize", 0.1, 0.7, [0.1, 0.1]),
        ("maximize", 0.95, 0.2, [None, 0.2]),
        ("minimize", 0.95, 0.2, [None, None]),
        ("minimize", 0.95, 0.7, [None, 0.7]),
    ],
)
def test_halving_compares_worst_cases(goal, first, second, expected):
    rungs = Rungs(Asha(min_rounds=10), goal)
    for worst in (0.4, 0.5, 0.6):
        other, cells = candidate_and_cells()
        for cell, accuracy in zip(cells, (0.9, worst), strict=True):
            rungs.record(other, cell, 10, accuracy)
    candidate, cells = candidate_and_cells()
    assert rungs.record(candidate, cells[0], 9, 0.0) is None
    verdicts = [
        rungs.losing_score(candidate, rungs.record(candidate, cell, 20, accuracy))
        for cell, accuracy in zip(cells, (first, second), strict=True)
    ]
    assert verdicts == expected


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (space({"validation_fraction": 0}), "never selects on test data"),
        (space(metric="final_accuracy"), "never selects on test data"),
        (space(metric="macro_f2"), "Did you mean 'macro_f1'"),
        (space(metric="perplexity"), "no cell records perplexity"),
        (space(final_seeds=[0]), "final_seeds holds 0"),
        (space(over={"seed": [1, 2]}), "seed is not allowed"),
        (space(over={"attack.epsilom": [1]}), "epsilon"),
        (space(over=EPSILON | {"mu": {"low": 0, "high": 2}}), "mu = 2"),
        (space(over=EPSILON | {"clients": {"low": 9, "high": 20}}), "clients"),
        (space(grid={"attack.epsilon": [1, 2]}), "under grid too"),
        (space(asha={"min_rounds": 60}), "min_rounds = 60"),
        ({"base": BASE}, "no search block"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(document, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run_search(document, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["search_attack", "search_defense"])
def test_the_shipped_searches_run(name, cluster, tmp_path):
    pairs = ["dataset=digits", "rounds=4", "eval_every=2", "search.trials=2", "search.asha={min_rounds: 2}"]
    pairs += ["search.final_seeds=[9]", "resources.clients_per_actor=0"]
    arguments = [name, "--out", str(tmp_path), *(word for pair in pairs for word in ("--set", pair))]
    assert "2 candidates of" in CliRunner().invoke(app, ["plan", *arguments]).output
    done = CliRunner().invoke(app, ["search", *arguments])
    assert done.exit_code == 0 and "worst case" in done.output.lower(), done.output
