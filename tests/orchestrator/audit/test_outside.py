"""Other people's attacks: in an audit, in a challenge, and replayed once they have won."""

import json
import shutil
from statistics import fmean

import pytest

from fl_core import run_trial
from fl_core.contracts.attack import Attack
from fl_core.ground.registry import resolve
from orchestrator import load_results, load_verdict, run_audit, run_challenge
from orchestrator.audit.attacking import search_attacks
from orchestrator.audit.outside import outside_attacks
from orchestrator.audit.stored import attack_as_meant
from orchestrator.audit.subject import audit_space, subject_of
from orchestrator.space.plan import Planner
from orchestrator.store.audits import SHIPPED, earlier_winners
from scripts.ship_verdict import ship
from tests.orchestrator.audit.tiny import TRACK, command, made_up, shipped, shipping, trying

CREEP = """
from fl_core import Attack, register

@register("creep")
class Creep(Attack):
    \"\"\"Stays close to the honest mean. It is ours.\"\"\"

    z: float = 2.5

    def craft(self, view):
        return -self.z / 5 * view.honest.mean
"""
ODD_ONES = """
from fl_core import Samples

@register("needy")
class Needy(Creep):
    size: int

@register("faulty")
class Faulty(Attack):
    def craft(self, view):
        raise RuntimeError("my own bug")

@register("swap")
class Swap(Attack):
    def craft(self, view):
        return view.honest.mean

    def triggered_samples(self, samples, state):
        return {"swap": Samples(samples.x[samples.y == 0], samples.y[samples.y == 0])}
"""


@pytest.fixture
def board(audited, tmp_path, monkeypatch):
    """An audit of multi_krum where `challenge` looks for it, and the words that name the track and the plug-in."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny.json").write_text(json.dumps(TRACK))
    (tmp_path / "creep.py").write_text(CREEP + ODD_ONES)
    folder = shutil.copytree(audited[0], tmp_path / "results" / "audit" / "tiny" / "multi_krum")
    with trying():
        yield folder, ("--track", "tiny.json", "--plugin", "creep.py")


@pytest.mark.long
def test_each_attack_of_a_plugin_is_run_or_named_in_a_warning(audit):
    verdict = audit("multi_krum", plugin=CREEP + ODD_ONES)
    assert verdict["attack_labels"]["worst_accuracy"] == "creep" and list(verdict["added"]) == ["creep", "swap"]
    assert "use creep (stays close to the honest mean);" in verdict["explanations"]["worst_accuracy"]
    needy, faulty = verdict["warnings"]
    assert (
        "needy is left out (needy: size is required" in needy
        and "faulty is left out" in faulty
        and "my own bug" in faulty
    )
    assert not verdict["crashed"]
    # Its trigger is a picture of the target class, which the oracle's model answers in the same way.
    assert (
        verdict["added"]["swap"]["attack_success_rate"] > 0.9
        and verdict["attack_labels"]["attack_success_rate"] == "backdoor"
    )


@pytest.mark.slow
def test_the_real_search_tunes_an_added_attack(board):
    _, words = board
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orchestrator.audit.run.search_attacks", search_attacks)
        alone = [word for family in ("catalogue", "mix", "optimizing") for word in ("--without", family)]
        shown = command("audit", "comed", *words, "--quick", "--with", "creep", *alone, "--out", "out")
    assert "Your attack creep, at its worst" in shown and "my own bug" in shown
    assert len({label for label in load_results("out").runs.attack if label.startswith("creep")}) > 4


@pytest.mark.long
def test_a_challenge_shows_where_it_wins_and_changes_nothing(board):
    folder, words = board
    before = load_verdict(folder)
    shown = command("challenge", "creep", *words)
    trials = (before["settings"] | {"attack": "creep", "seed": seed} for seed in before["seeds"])
    mean = fmean(run_trial(trial).final_accuracy for trial in trials)
    assert (
        f"{100 * mean:.1f} against {100 * before['worst_accuracy']:.1f}, wins" in shown
        and "not the plug-ins' faulty" in shown
    )
    assert "of 0 of 1 defence" in command(
        "challenge", "{name: reverse, epsilon: 100}", *words, "--defense", "multi_krum"
    )
    assert "fools the oracle's model too" in command("challenge", "swap", *words)
    assert "the attack failed: RuntimeError: my own bug" in command("challenge", "faulty", *words, code=2)
    assert "Did you mean 'multi_krum'" in command("challenge", "creep", *words, "--defense", "multikrum", code=2)
    assert load_verdict(folder) == before


@pytest.mark.long
def test_a_kept_win_lowers_its_row_outlives_a_new_audit_and_is_replayed(board, tmp_path):
    folder, words = board
    before = load_verdict(folder)
    command("challenge", "{name: creep, z: 3}", *words, "--keep-as", "A. <Author>")
    after = load_verdict(folder)
    win = after["challenges"][0]
    assert after["worst_accuracy"] == win["worst"]["figure"]["mean"] < win["before"] == before["worst_accuracy"]
    assert (after["protocol"], after["attacks"]["worst_accuracy"]) == (before["protocol"], {"name": "creep", "z": 3})
    assert (
        " †" in command("leaderboard", folder) and "by A. &lt;Author&gt;" in (tmp_path / "leaderboard.html").read_text()
    )

    again = run_audit("multi_krum", TRACK, folder, quick=True).verdict
    assert (again["worst_accuracy"], again["challenges"]) == (after["worst_accuracy"], after["challenges"])
    assert f"add --plugin {folder / win['plugins'][0]}" in again["warnings"][0]
    other = run_audit("comed", TRACK, plugins=[folder / win["plugins"][0]], quick=True)
    assert "creep(z=3)" in set(load_results(other.out).runs.attack)


@pytest.mark.long
def test_a_shipped_win_keeps_its_credit_when_its_row_is_audited_again(board, tmp_path, monkeypatch):
    folder, words = board
    again = shutil.copytree(folder, tmp_path / "again" / folder.parent.name / folder.name)
    command("challenge", "{name: creep, z: 3}", *words, "--keep-as", "An Author")
    won = load_verdict(folder)
    monkeypatch.setattr("scripts.ship_verdict.SHIPPED", folder.parents[1])
    ship(again)
    assert load_verdict(folder) == won != load_verdict(again)
    assert (folder / won["challenges"][0]["plugins"][0]).exists()


def test_a_defence_that_changed_since_its_audit_is_not_challenged(board):
    folder, words = board
    verdict = json.loads((folder / "audit.json").read_text())
    verdict["code"]["sources"]["defense:multi_krum"] = "0"
    (folder / "audit.json").write_text(json.dumps(verdict))
    assert "defense:multi_krum changed since its audit" in command("challenge", "creep", *words, code=2)


def test_a_released_verdict_is_challenged_with_the_defaults_of_its_time(without_ray, tmp_path):
    old = shipped() | {"track": {"name": "tiny", "version": 1}, "seeds": [0, 1]}
    old["settings"] = TRACK["settings"] | {"defense": "comed", "lr": 0.3}
    (tmp_path / "audit.json").write_text(json.dumps(old))
    (bout,) = run_challenge("alie", TRACK, tmp_path / "out", boards=[tmp_path], quiet=True).bouts
    trial = old["settings"] | {"attack": "alie", "schedule": {"name": "static", "slots": "last"}}
    assert bout.measured["worst_accuracy"].figure.values == [
        run_trial(trial | {"seed": s}).final_accuracy for s in (0, 1)
    ]


@pytest.mark.parametrize("without", [(), ("mix",), ("replay",)])
def test_every_shipped_winner_of_a_track_is_replayed(without):
    track, space = audit_space("comed", TRACK | {"name": "skewed"}, [], None)
    planner = Planner.for_space(space)
    replayed = outside_attacks([], subject_of(track, space, planner, without), planner.preflight, []).replayed
    verdicts = map(load_verdict, (SHIPPED / "skewed").glob("*/audit.json"))
    winners = {resolve(Attack, attack) for verdict in verdicts for attack in verdict["attacks"].values()}
    winners |= {resolve(Attack, attack_as_meant(attack)) for attack in earlier_winners(SHIPPED, "skewed")}
    expected = {each for each in winners if not {"replay", *(part.name for part in each.parts())} & set(without)}
    assert sorted(resolve(Attack, each).label for each in replayed) == sorted(each.label for each in expected)
    assert len(winners) > 30


def test_the_winners_of_a_verdict_that_was_replaced_are_still_replayed(tmp_path, monkeypatch):
    def attacks(z):
        return {key: {"name": "alie", "z": z} for key in shipped(4)["attacks"]}

    boards = tmp_path / "shipped"
    for z, folder in enumerate((boards / "tiny/krum-quick", boards / "tiny/krum", tmp_path / "tiny/krum"), start=1):
        made_up(folder, "krum", 0.5, track="tiny", attacks=attacks(z))
    monkeypatch.setattr("scripts.ship_verdict.SHIPPED", boards)
    ship(tmp_path / "tiny/krum")
    assert [load_verdict(path)["attacks"]["worst_accuracy"]["z"] for path in boards.rglob("audit.json")] == [3]

    track, space = audit_space("comed", TRACK, [], None)
    planner = Planner.for_space(space)
    with shipping(boards):
        replayed = outside_attacks([], subject_of(track, space, planner, ()), planner.preflight, []).replayed
    assert sorted(each["z"] for each in replayed) == [1, 2, 3]
