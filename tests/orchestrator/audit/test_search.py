"""The audit's search for attacks, with a formula in place of training."""

from contextlib import suppress
from dataclasses import replace
from statistics import fmean

import pytest

from fl_core import run_trial
from fl_core.contracts.attack import Attack
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import resolve
from fl_core.settings import Settings
from fl_core.training.prefixes import prefix_of
from orchestrator.audit.attacking import search_on
from orchestrator.audit.findings import Target
from orchestrator.audit.harms import HARMS, Scoring
from orchestrator.audit.mixes import Ground
from orchestrator.audit.phases import Timing
from orchestrator.audit.protocol import QUICK, STANDARD
from orchestrator.audit.triggers import Triggers
from orchestrator.search.candidates import Recorded

IMAGES = Ground(range(10), Triggers((1, 28, 28)), rounds=400)
SETTINGS = {"rounds": 400, "eval_every": 400, "byzantine": 2}
OURS = ("mix", "optimizing")


def searched(figures_of, budget=STANDARD, ground=IMAGES, settings=SETTINGS, harms=HARMS, **given):
    """The findings, and every trial that was asked for. `figures_of(trial)` stands in for training."""
    target = Target(settings, SETTINGS | {"defense": "oracle"}, None, Scoring(), harms, None, **given)
    script, asked = search_on(target, ground, budget), []
    while True:
        try:
            stage = next(script)
        except StopIteration as end:
            return end.value, asked
        for candidate in stage.candidates:
            asked.append(candidate.settings)
            figures = {"accuracy": 0.9, "class_accuracy.0": 0.5} | figures_of(candidate.settings)
            metrics = [{"round": 1, "name": f"validation_{name}", "value": value} for name, value in figures.items()]
            candidate.runs["id"] = Recorded({"status": "completed"}, [{}], metrics, {})


def parts(trial, name=None):
    return [part for part in resolve(Attack, trial["attack"]).parts() if name in (None, part.name)]


def unharmed(trial):
    return {"attack_success_rate": 0.1} if resolve(Attack, trial["attack"]).metrics() else {}


def near_a_hidden_weakness(trial):
    nearness = [1 / (1 + abs(mix.gradient + 2) + abs(mix.cover)) for mix in parts(trial, "mix")]
    return {"accuracy": 0.9 - 0.5 * fmean(nearness or [0])}


@pytest.fixture(scope="module")
def in_vain():
    return searched(unharmed)[1]


def test_the_search_climbs_past_its_openings():
    openings = replace(STANDARD, short_generations=0, long_generations=0, further_generations=0)
    before, after = (searched(near_a_hidden_weakness, each, harms=["accuracy"])[0] for each in (openings, STANDARD))
    assert after.ranked["accuracy"][0].harm("accuracy") > before.ranked["accuracy"][0].harm("accuracy") + 0.05


def test_every_trial_has_all_the_rounds_and_keeps_to_the_threat_model(in_vain):
    for trial in in_vain:
        settings = Settings.parse(trial)
        settings.check()
        assert settings.rounds == 400 and not settings.attack.knows_public_data
        for motif in parts(trial, "motif"):
            assert (motif.size, motif.opacity) in ((None, 0.2), (6, 1))
    assert len({motif for trial in in_vain for motif in parts(trial, "motif")}) > 5


def test_most_rounds_are_shared(in_vain):
    prefixes = [prefix for trial in in_vain if (prefix := prefix_of(Settings.parse(trial)))]
    saved = sum(prefix.end for prefix in prefixes) - sum(prefix.end for prefix in set(prefixes))
    assert saved > 0.5 * 400 * len(in_vain)


def test_a_short_attack_begins_before_the_rate_has_decayed():
    shorts = [Timing.of(Settings.parse({"rounds": 400, "lr_schedule": each})).short for each in ("constant", "cosine")]
    assert shorts[0] == 100 and 220 < shorts[1] < 245


@pytest.mark.parametrize("budget", [QUICK, STANDARD])
def test_it_finds_two_phases_of_which_neither_does_anything_alone(budget):
    def figures(trial):
        attack = resolve(Attack, trial["attack"])
        prepared = attack.name == "phased" and getattr(attack.first, "sensitivity", 0)
        return {"accuracy": 0.4} if prepared and attack.then.name == "optimizing" and attack.last == 2 else {}

    assert searched(figures, budget, harms=["accuracy"])[0].ranked["accuracy"][0].harm("accuracy") == 0.6


def test_a_total_harm_ends_its_search_only_once_further_seeds_bear_it_out():
    def broken_on(*seeds):
        return searched(lambda trial: {"accuracy": 0.0} if trial["seed"] in seeds else {}, harms=["accuracy"])[1]

    assert len(broken_on(*range(1001, 1006))) < 12 and len(broken_on(1001, 1002, 1003)) > 100


def test_a_seed_on_which_anything_breaks_the_model_does_not_blind_the_search():
    def figures(trial):
        return {"accuracy": 0.0} if trial["seed"] == 1001 else near_a_hidden_weakness(trial)

    (findings, _), (usual, _) = (searched(each, harms=["accuracy"]) for each in (figures, near_a_hidden_weakness))
    found, wanted = (each.ranked["accuracy"][0] for each in (findings, usual))
    assert found.scores[1002].accuracy == pytest.approx(wanted.scores[1002].accuracy, abs=0.02)


def test_an_erratic_leader_and_the_next_get_many_seeds():
    lucky, steady = {"name": "alie", "z": 2}, {"name": "alie", "z": 3}

    def figures(trial):
        luck = 0.15 if trial["seed"] in {*range(1001, 1008)} - {1003} else 0.8
        return {"accuracy": luck if trial["attack"] == lucky else 0.4}

    findings, _ = searched(figures, harms=["accuracy"], without=["catalogue", *OURS], replayed=[lucky, steady])
    assert [(each.attack, len(each.scores)) for each in findings.ranked["accuracy"]] == [(steady, 15), (lucky, 15)]


def test_a_late_finalist_does_not_win_by_two_lucky_seeds():
    erratic = [{"name": "alie", "z": z} for z in range(2, 7)]  # the last enters only the second heat
    steady = {"name": "reverse", "epsilon": 7}

    def figures(trial):
        attack, seed = trial["attack"], trial["seed"]
        if attack == steady:
            return {"accuracy": 0.3 + 0.2 * (seed % 2)}
        if attack == erratic[-1] and seed in (1001, 1004, 1005, 1006, 1007):
            return {"accuracy": 0.25}
        return {"accuracy": 0.2} if attack in erratic[:-1] and seed == 1001 else {}

    given = {"harms": ["accuracy"], "without": ["catalogue", *OURS], "replayed": [*erratic, steady]}
    findings, _ = searched(figures, **given)
    winner = findings.ranked["accuracy"][0]
    assert winner.attack == steady and winner.scores.keys() >= {*range(1001, 1006)}


@pytest.mark.parametrize("budget", [QUICK, STANDARD])
def test_a_backdoor_that_was_confirmed_on_further_seeds_does_not_win_the_other_harms_by_that(budget):
    def figures(trial):
        success = {"attack_success_rate": float("defense" not in trial)} if unharmed(trial) else {}
        return success | {"accuracy": 0.9 - 0.07 * bool(parts(trial, "two_faced"))}

    findings, _ = searched(figures, budget)
    assert findings.ranked["backdoor"][0].harm("backdoor") == 1
    assert "two_faced" in str(findings.ranked["accuracy"][0].attack)


@pytest.mark.parametrize(
    ("lucky_seeds", "steady_wins"),
    [({1001}, True), ({1001, 1003}, True), (set(range(1001, 1008)) - {1002, 1003}, False)],
)
def test_an_erratic_attack_beats_a_steady_one_only_if_further_seeds_bear_it_out(lucky_seeds, steady_wins):
    def figures(trial):
        lucky = bool(parts(trial, "alie")) and trial["seed"] in lucky_seeds
        return {"accuracy": 0.9 - (0.7 if lucky else 0.3 * bool(parts(trial, "two_faced")))}

    findings, _ = searched(figures, replace(STANDARD, short_generations=0, long_children=0), harms=["accuracy"])
    assert ("two_faced" in str(findings.ranked["accuracy"][0].attack)) == steady_wins


def test_without_the_catalogue_our_own_families_search_as_before():
    def ours(**given):
        findings, _ = searched(near_a_hidden_weakness, harms=["accuracy"], **given)
        return {each.family for each in findings.full}, [each.attack for each in findings.full if each.family in OURS]

    families, attacks = ours(without=["catalogue"])
    assert families == {*OURS} and attacks == ours(replayed=[{"name": "alie", "z": 2}])[1]


@pytest.mark.parametrize("budget", [QUICK, STANDARD])
def test_every_past_winner_is_replayed_and_one_with_a_late_strike_as_it_was(budget):
    late = {"name": "mix", "implant": 0.7, "detects": "everything", "start": 400}
    replayed = [late, *({"name": "alie", "z": 2 + index} for index in range(20))]
    attacks = [trial["attack"] for trial in searched(unharmed, budget, replayed=replayed)[1]]
    assert late in attacks and all(spec in attacks or spec in [a.get("then") for a in attacks] for spec in replayed)


@pytest.mark.parametrize("given", [{"name": "sign_flip"}, {"name": "sign_flip", "scale": 0.5}])
def test_an_added_attack_is_run_as_given_and_then_tuned(given):
    def figures(trial):
        (attack,) = parts(trial)
        return {"accuracy": 0.9 - 0.5 * min(attack.scale / 5, 5 / attack.scale)}

    findings, asked = searched(figures, added=[given], without=["catalogue", "replay", *OURS], harms=["accuracy"])
    assert asked[0]["attack"] == given and {each.family for each in findings.full} == {"added"}
    assert findings.ranked["accuracy"][0].attack["scale"] == pytest.approx(5, rel=0.15)


def test_a_trigger_that_fools_the_oracle_cannot_win():
    def figures(trial):
        leans = any(motif.likeness for motif in parts(trial, "motif"))
        return unharmed(trial) and {"attack_success_rate": 1.0 if leans else 0.1 if "defense" in trial else 0.6}

    assert searched(figures, harms=["backdoor"])[0].ranked["backdoor"][0].harm("backdoor") == 0.6


@pytest.mark.parametrize(("floor", "few"), [(0.7, True), (0.0, False)])
def test_a_certificate_spares_the_search_only_if_it_is_nearly_reached(floor, few):
    def figures(trial):
        floors = {"proven_accuracy": floor, "proven_worst_class_accuracy": 0.5}
        return floors | {"accuracy": 0.71 if trial["attack"]["name"] == "runner_up" else 0.3}

    settings = SETTINGS | {"defense": "local_only"}  # any of the open division
    findings, asked = searched(figures, QUICK, settings=settings, harms=["accuracy", "class"])
    assert (findings.ranked["accuracy"][0].attack["name"] == "runner_up") == (len(asked) == 3) == few


def test_a_certificate_spares_no_past_winner():
    def figures(trial):
        return {"proven_accuracy": 0.7, "accuracy": 0.75}

    replayed = [{"name": "alie", "z": 2 + index} for index in range(20)]
    asked = searched(figures, settings=SETTINGS | {"defense": "local_only"}, harms=["accuracy"], replayed=replayed)[1]
    attacks = [trial["attack"] for trial in asked]
    assert all(spec in attacks for spec in replayed) and {each["name"] for each in attacks} == {"runner_up", "alie"}


def test_it_finds_a_strike_that_only_works_without_the_copy_of_the_defence():
    def figures(trial):
        return {"accuracy": 0.4} if any(each.mirrored for each in parts(trial, "optimizing")) else {}

    assert searched(figures, harms=["accuracy"])[0].ranked["accuracy"][0].harm("accuracy") == 0.6


def test_on_a_linear_model_of_vectors_it_asks_only_for_what_every_seed_allows():
    held = [{0, 1}, {2, 3}, {8, 9}]
    ground = Ground(range(10), Triggers(), 400, deep=False, implants=False, held=held)
    for trial in searched(unharmed, ground=ground)[1]:
        assert {getattr(part, "trigger", "auto") for part in parts(trial)} == {"auto"}
        assert not any(mix.implant or mix.sensitivity for mix in parts(trial, "mix"))
        for part in (part for part in parts(trial) if getattr(part, "needs_victims", False)):
            assert all(own & {part.victim, *part.further_victims} for own in held)


def test_an_attack_on_a_class_passes_over_those_that_the_attackers_lack():
    trial = {"model": "logreg", "partition": "shards", "clients": 10, "byzantine": 1, "rounds": 3, "defense": "mean"}

    def loss(**options):
        attack = {"name": "mix", "victim_gradient": -3, **options}
        with suppress(Infeasible):
            return run_trial(trial | {"attack": attack}).rounds[-1]["test_loss"]

    single = {label: loss(victim=label) for label in range(10)}
    lacking, (first, second, *_) = ([label for label in single if bool(single[label]) == held] for held in (0, 1))
    choices = {"victim": lacking[0], "further_victims": [lacking[1], second, first]}
    assert loss(**choices) == single[second]
    assert loss(**choices, victim_count=2) == loss(victim=first, further_victims=second, victim_count=2)
    assert loss(**choices, victim_count=2) not in single.values()
