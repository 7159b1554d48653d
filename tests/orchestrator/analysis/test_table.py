import csv
import io
import json

import pytest
from scipy import stats

from fl_core.ground.errors import InputError
from orchestrator.analysis.estimate import share_text
from orchestrator.analysis.table import make_table
from orchestrator.store.results import Results

WEAK, STRONG = "reverse(epsilon=0.5)", "reverse(epsilon=100)"


def lines(results, **options):
    return list(csv.DictReader(io.StringIO(make_table(results, format="csv", **options))))


def line(found, **place):
    [match] = [line for line in found if place.items() <= line.items()]
    return match


def means(results, **options):
    found = lines(results, **options)
    return sorted(float(line["mean"]) for line in found if line["mean"] and "worst case" not in line.values())


def row(text, label):
    """The cells of a Markdown row, from each table that has it."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    return [cell for cells in rows if cells[:1] == [label] for cell in cells[1:]]


def test_mean_and_interval_are_students(sweep):
    values = [0.91, 0.88, 0.93]
    sweep.seeds(*values, defense="krum")
    found = line(lines(sweep.open()), attack="none")
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (float(found["ci_low"]), float(found["ci_high"])) == pytest.approx(expected)
    assert row(make_table(sweep.open()), "krum") == ["90.7 ± 6.3", "90.7 ± 6.3"]
    assert "3 seeds" in make_table(sweep.open())


def test_no_interval_of_a_share_leaves_0_to_100(sweep):
    sweep.seeds(0.0, 0.0, 0.849, defense="krum")
    sweep.seeds(0.99, 1.0, 0.98, defense="comed")
    results = sweep.open()
    text = make_table(results, baseline="comed")
    assert row(text, "krum")[::2] == ["28.3 [0.0, 100.0]", "-70.70 [-100.00, +53.22]"]
    assert row(text, "comed")[0] == "99.0 [96.5, 100.0]"
    assert row(make_table(results, spread="std"), "krum")[0] == "28.3, sd 49.0"
    assert "28.3 {[}0.0, 100.0{]}" in make_table(results, format="latex")
    found = line(lines(results, baseline="best"), defense="krum", attack="worst case")
    assert [float(found[end]) for end in ("ci_low", "ci_high", "difference_ci_low")] == [0, 1, -1]


def test_rounding_does_not_carry_an_interval_past_100():
    assert (share_text(0.99851, 0.00149), share_text(0.99846, 0.00153)) == ("99.9 ± 0.1", "99.8 ± 0.2")
    assert share_text(0.99851, 0.00151) == "99.9 [99.7, 100.0]"


def test_one_seed_gives_no_interval(sweep):
    sweep.add(0.9)
    assert "±" not in make_table(sweep.open())
    assert line(lines(sweep.open()), attack="none")["ci_low"] == ""


def test_worst_case_is_the_worst_mean_and_not_the_mean_of_each_seeds_worst(sweep):
    sweep.seeds(0.2, 0.9, attack=WEAK)
    sweep.seeds(0.9, 0.3, attack=STRONG)
    worst = line(lines(sweep.open()), attack="worst case")
    assert (float(worst["mean"]), worst["worst_at"], worst["incomplete"]) == (0.55, WEAK, "False")


@pytest.mark.parametrize("status", ["failed", "stopped", "infeasible", "missing"])
def test_a_seed_that_is_not_done_is_marked_and_never_counted(sweep, status):
    sweep.seeds(0.5, 0.5, attack=WEAK)
    sweep.add(0.9, attack=STRONG)
    sweep.add(0.0, attack=STRONG, seed=1, status=status)
    expected = ["50.0 ± 0.0", f"90.0 (n=1, 1 {status})", "50.0 ± 0.0 (incomplete)"]
    assert row(make_table(sweep.open()), "mean") == expected


def test_a_diverged_run_counts_and_is_marked(sweep):
    sweep.add(0.9)
    sweep.add(0.1, seed=1, status="diverged")
    worst = line(lines(sweep.open()), attack="worst case")
    assert (worst["mean"], worst["diverged"], worst["incomplete"]) == ("0.45", "1", "False")


def test_an_attack_that_a_defence_never_met_makes_its_worst_case_incomplete(sweep):
    sweep.add(0.9, defense="krum", attack=WEAK)
    sweep.add(0.8, defense="comed", attack=STRONG)
    assert row(make_table(sweep.open()), "krum") == ["90.0", "not planned", "90.0 (incomplete)"]


def test_a_sweep_that_has_just_begun(sweep):
    sweep.add(status="missing")
    assert row(make_table(sweep.open()), "mean") == ["missing", "incomplete"]


def test_any_other_setting_splits_the_table(sweep):
    sweep.add(0.1, lr=0.1)
    sweep.add(0.2, seed=1)
    sweep.add(0.3, seed=2, mu=0.5, planned=False)
    results = sweep.open()
    assert means(results) == means(results, rows="mu", columns="lr") == [0.1, 0.2, 0.3]
    titles = [line.split(": ")[1] for line in make_table(results).splitlines() if line.startswith("###")]
    assert titles == ["mu=0, lr=0.01", "mu=0, lr=0.1", "mu=0.5, lr=0.01"]


def test_numbers_ascend_and_names_keep_the_order_of_the_plan(sweep):
    for defense in ("krum", "comed"):
        for clients in (100, 20):
            sweep.add(defense=defense, clients=clients)
    found = lines(sweep.open(), rows="Defence, clients")[::2]
    places = [(line["defense"], line["clients"]) for line in found]
    assert places == [("krum", "20"), ("krum", "100"), ("comed", "20"), ("comed", "100")]


def test_a_fixed_assumed_f_does_not_split_a_sweep_over_f(sweep):
    sweep.add(0.9, byzantine=2)
    sweep.add(0.5, byzantine=4, assumed_byzantine=2)
    assert make_table(sweep.open(), columns="byzantine").count("###") == 1
    assert means(sweep.open(), where={"assumed_byzantine": 2}) == [0.5, 0.9]


class TestSampling:
    @pytest.fixture
    def sweep(self, sweep):
        sweep.add(0.9)
        sweep.add(0.8, clients_per_round=4, assumed_byzantine="auto")
        sweep.add(0.7, clients_per_round=8, assumed_byzantine="auto")
        return sweep

    def test_a_sweep_over_the_cohort_is_one_table(self, sweep):
        assert row(make_table(sweep.open(), columns="clients_per_round"), "mean") == ["80.0", "70.0", "90.0", "70.0"]
        assert "assumed_byzantine" not in lines(sweep.open())[0]

    def test_a_run_that_assumed_the_populations_f_stands_apart(self, sweep):
        sweep.add(0.1, clients_per_round=4, seed=1)
        found = lines(sweep.open(), columns="clients_per_round")
        tables = [[each["mean"] for each in found if each["assumed_byzantine"] == f] for f in ("auto", "2")]
        assert tables == [["0.8", "0.7", "0.9", "0.7"], ["0.1", "0.9", "0.1"]]

    def test_auto_that_was_asked_for_without_sampling_is_not_the_default(self, sweep):
        sweep.add(0.1, assumed_byzantine="auto", seed=1)
        assert means(sweep.open(), columns="clients_per_round") == [0.1, 0.7, 0.8, 0.9]


def test_labels_that_spell_out_earlier_defaults_answer_to_their_bare_names(sweep):
    old = {"schedule": "static(slots=last)"}
    for accuracy, defense in ((0.9, "oracle(a=1)"), (0.5, "gaa(bound=none)"), (0.7, "gaa(bound=none, features=all)")):
        sweep.add(accuracy, defense=defense, **old)
    results = sweep.open()
    assert means(results, where={"defense": "gaa", "schedule": "static"}) == [0.5, 0.7]
    assert means(results, where={"defense": "gaa(features=all)"}) == [0.7]
    found = lines(results, baseline="gaa", bold=True)[::2]
    assert [(each["baseline"], each["bold"]) for each in found] == [
        ("defense=gaa(bound=none)", bold) for bold in ("False", "False", "True")
    ]


class TestVariants:
    keys = ("client_momentum", "defense")

    def test_a_variant_is_one_row_beside_plain_defences(self, sweep):
        sweep.add(0.7, variant="Plain", keys=self.keys, defense="krum")
        sweep.add(0.8, variant="Heavy", keys=self.keys, defense="krum", client_momentum=0.9)
        sweep.add(0.6, defense="comed")
        text = make_table(sweep.open())
        assert [row(text, name)[0] for name in ("Plain", "Heavy", "comed")] == ["70.0", "80.0", "60.0"]
        assert text.count("###") == 1
        assert means(sweep.open(), where={"variant": "heavy"}) == [0.8]
        assert means(sweep.open(), where={"defense": "krum"}) == [0.7, 0.8]

    def test_two_bundles_under_one_label_are_not_averaged(self, sweep):
        sweep.add(0.7, variant="Ours", keys=["defense"], defense="krum", planned=False)
        sweep.add(0.8, variant="Ours", keys=self.keys, defense="krum", client_momentum=0.9, seed=1)
        text = make_table(sweep.open())
        assert row(text, "Ours (client_momentum=0)")[0] == "70.0"
        assert row(text, "Ours (client_momentum=0.9)")[0] == "80.0"

    def test_one_run_under_two_labels_counts_once_in_each(self, sweep):
        for label in ("A", "B", "B"):
            sweep.add(0.7, variant=label, keys=self.keys)
        assert [line["seeds"] for line in lines(sweep.open()) if line["attack"] == "none"] == ["1", "1"]

    def test_a_variant_named_like_a_defence_is_not_that_defence(self, sweep):
        sweep.add(0.7, defense="krum")
        sweep.add(0.8, variant="krum", keys=self.keys, defense="krum", client_momentum=0.9, seed=1)
        assert means(sweep.open()) == [0.7, 0.8]

    def test_a_variant_that_leaves_the_defence_to_the_grid(self, sweep):
        for seed, (defense, beta) in enumerate([("krum", 0), ("krum", 0.9), ("comed", 0), ("comed", 0.9)]):
            settings = {"defense": defense, "client_momentum": beta, "seed": seed}
            sweep.add(seed / 10, variant=f"beta {beta}", keys=["client_momentum"], **settings)
        assert row(make_table(sweep.open()), "comed / beta 0.9")[0] == "30.0"
        assert row(make_table(sweep.open(), columns="variant"), "comed") == ["20.0", "30.0", "20.0"]
        assert means(sweep.open(), rows="variant") == [0, 0.1, 0.2, 0.3]


class TestFilters:
    @pytest.fixture
    def results(self, sweep):
        sweep.add(0.1, defense="multi_krum", attack=WEAK)
        sweep.add(0.2, defense="multi_krum", attack=STRONG, lr=0.001)
        sweep.add(0.3, defense="robust_tailor")
        sweep.add(0.4, defense="robust_tailor(pool=[krum, comed], solver=exact)", rounds=200)
        return sweep.open()

    @pytest.mark.parametrize(
        ("where", "expected"),
        [
            ({"Defence": "Multi-Krum"}, [0.1, 0.2]),
            ({"attack": "reverse"}, [0.1, 0.2]),
            ({"attack": "reverse(epsilon=100.0)"}, [0.2]),
            ({"attack": {"name": "reverse", "epsilon": 100}}, [0.2]),
            ({"attack": [None, WEAK]}, [0.1, 0.3, 0.4]),
            ({"lr": "1e-3"}, [0.2]),
            ({"rounds": 200.0}, [0.4]),
            ({"defense": "RobustTailor"}, [0.3]),
            ({"defense": "robust_tailor(solver=exact,pool=[Krum,comed])"}, [0.4]),
        ],
    )
    def test_values_match_what_is_meant(self, results, where, expected):
        assert means(results, where=where) == expected

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"where": {"defense": "multi_krun"}}, "Did you mean 'multi_krum'"),
            ({"where": {"lr": [0.001, 0.5]}}, "Allowed: 0.001, 0.01"),
            ({"where": {"lr": 0.001, "rounds": 200}}, "no cell has lr=0.001 and rounds=200"),
            ({"where": {"atack": "none"}}, "Did you mean 'attack'"),
            ({"rows": "mu", "columns": "mu"}, "mu is used twice"),
            ({"metric": "best_accuracy"}, "unknown metric"),
            ({"metric": "validation_accuracy"}, "needs validation_fraction"),
            ({"format": "excel"}, "unknown format"),
            ({"baseline": "krum"}, "unknown baseline"),
            ({"baseline": "attack=reverse"}, "could mean several"),
        ],
    )
    def test_bad_input_is_named(self, results, options, message):
        with pytest.raises(InputError, match=message):
            make_table(results, **options)

    def test_a_worst_case_says_which_attacks_it_was_limited_to(self, results):
        assert f"only attack={WEAK} or {STRONG}" in make_table(results, where={"attack": "reverse"})


class TestBaseline:
    def test_differences_are_paired_by_seed(self, sweep):
        for seed, accuracy in {3: 0.1, 2: 0.72, 1: 0.53, 0: 0.91}.items():
            sweep.add(accuracy, defense="comed", seed=seed)
        sweep.seeds(0.9, 0.5, 0.7, defense="krum")
        sweep.add(defense="krum", seed=3, status="failed")
        found = line(lines(sweep.open(), baseline="Krum"), defense="comed", attack="none")
        expected = stats.ttest_rel([0.91, 0.53, 0.72], [0.9, 0.5, 0.7]).confidence_interval()
        assert (float(found["difference_ci_low"]), float(found["difference_ci_high"])) == pytest.approx(expected)
        assert (found["pairs"], found["difference_incomplete"]) == ("3", "True")
        assert row(make_table(sweep.open(), baseline="krum"), "comed")[2] == "+2.00 ± 2.48 (baseline 1 failed)"

    def test_worst_cases_are_compared_across_their_own_attacks(self, sweep):
        for defense, accuracies in {"krum": (0.3, 0.9), "comed": (0.8, 0.4)}.items():
            for attack, accuracy in zip((WEAK, STRONG), accuracies, strict=True):
                sweep.add(accuracy, defense=defense, attack=attack)
        assert row(make_table(sweep.open(), baseline="krum"), "comed")[3:] == ["+50.00", "-50.00", "+10.00"]
        by_attack = make_table(sweep.open(), baseline=f"attack={WEAK}")
        assert row(by_attack, "comed")[3:] == ["baseline", "-40.00", "-40.00"]

    def test_no_difference_without_a_common_seed_or_a_baseline(self, sweep):
        sweep.add(defense="krum")
        sweep.add(defense="comed", seed=1)
        sweep.add(defense="comed", mu=0.5)
        found = row(make_table(sweep.open(), baseline="krum"), "comed")
        assert (found[2], found[6]) == ("no seed in common", "no baseline")


def test_time_per_round_counts_the_rounds_played_and_its_worst_is_the_slowest(sweep):
    sweep.add()
    sweep.add(attack=STRONG, status="diverged")
    text = make_table(sweep.open(), metric="time per round")
    assert row(text, "mean") == ["10.00", "100.00 (diverged)", "100.00 (diverged)"]
    assert "counts with the rounds before" in text


def test_no_attack_leaves_no_gap_in_detection(sweep):
    for defense, auc in (("krum", 0.75), ("comed", None)):
        sweep.add(defense=defense)
        sweep.add(defense=defense, attack=WEAK, run={"detection_auc": auc})
    text = make_table(sweep.open(), metric="detection_auc")
    assert row(text, "krum") == ["undefined", "0.750", "0.750"]
    assert row(text, "comed") == ["undefined"] * 3


@pytest.mark.parametrize("format", ["markdown", "latex", "csv"])
def test_every_format_tells_of_mixed_devices_and_of_runs_left_out(sweep, format):
    sweep.add()
    sweep.add(seed=1, run={"device": "H100"})
    sweep.add(seed=2, planned=False, run={"sources": json.dumps({"core": "0"})})
    sweep.add(seed=3, planned=False, run={"origin": "search"})
    text = make_table(sweep.open(sources={"core": "1"}), format=format)
    for note in ("mixes devices (H100, cpu)", "1 stored run(s) are left out", "1 run(s) of a search"):
        assert note in text


def test_without_a_manifest_two_revisions_of_a_run_are_not_two_seeds(sweep):
    for revision, accuracy in enumerate((0.1, 0.9)):
        sweep.add(accuracy, run={"sources": json.dumps({"core": str(revision)})})
    sweep.add(0.5, seed=1)
    text = make_table(Results(sweep.folder))
    assert row(text, "mean")[0] == "50.0 (1 missing)"
    assert "2 run(s) are left out" in text


def test_without_a_manifest_seeds_from_two_revisions_are_not_averaged(sweep):
    for seed, accuracy in enumerate((0.1, 0.9)):
        sweep.add(accuracy, seed=seed, run={"sources": json.dumps({"core": str(seed)})})
    assert means(Results(sweep.folder)) == []
    assert "2 run(s) are left out" in make_table(Results(sweep.folder))


def test_times_from_two_devices_are_not_averaged(sweep):
    sweep.add()
    sweep.add(seed=1, run={"device": "H100", "train_seconds": 3.0})
    assert means(sweep.open(), metric="seconds_per_round") == [0.01, 0.03]
    assert row(make_table(sweep.open(), also="seconds_per_round"), "mean")[::2] == ["90.0 / 10.00", "90.0 / 30.00"]


def test_a_cell_whose_assumed_f_is_its_f_is_in_the_table_of_that_value_too(sweep):
    for f, assumed in [(1, "none"), (1, 3), (2, "none"), (2, 3), (3, "none")]:
        sweep.add(1 - f / 10, byzantine=f, assumed_byzantine=assumed)
    assert make_table(sweep.open(), columns="byzantine").replace(" ", "").count("|mean|90.0|80.0|70.0|70.0|") == 2


def test_the_caption_names_a_defence_that_all_variants_share(sweep):
    sweep.add(defense="comed", variant="Oracle")
    sweep.add(defense="comed", variant="Heavy", client_momentum=0.9, keys=["client_momentum"])
    assert "defense=comed" in make_table(sweep.open())
