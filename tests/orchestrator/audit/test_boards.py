"""Which verdicts share a board, and how it is printed."""

import json
import re
import shutil
import subprocess

import pytest

from orchestrator.store.audits import SHIPPED
from tests.orchestrator.audit.tiny import command, made_up, rows_of, shipped, shipping


def test_other_versions_and_protocols_get_boards_of_their_own(audited, tmp_path):
    _, verdict = audited
    changed = {"track": {"name": "tiny", "version": "1+changed"}, "changes": {"rounds": 9}, "fingerprint": "1" * 16}
    others = [{}, {}, changed, changed | {"fingerprint": "2" * 16}, {"quick": False}, {"protocol": 2}]
    for place, each in enumerate([shipped(), *(verdict | other for other in others)]):
        (tmp_path / str(place)).mkdir()
        (tmp_path / str(place) / "audit.json").write_text(json.dumps(each))
    board = command("leaderboard", tmp_path, "--out", tmp_path)
    assert re.findall(r"^## (.*)", board, re.MULTILINE) == [
        "tiny, version 1",
        "tiny, version 1, quick audits",
        "tiny, version 1+changed, quick audits, settings 11111111",
        "tiny, version 1+changed, quick audits, settings 22222222",
        "skewed, version 1, quick audits, earlier protocol 1",
        "tiny, version 1, quick audits, earlier protocol 2",
    ]
    assert board.count("| multi_krum") == 5


def test_ties_share_a_rank_and_each_reference_stands_where_its_accuracy_puts_it(tmp_path):
    for name, worst in {"a": 0.7, "b": 0.50004, "c": 0.49996, "d": 0.3, "e": 0.1, "f": 0}.items():
        made_up(tmp_path / name, name, worst)
    made_up(tmp_path / "g", "g", 0.75, crashed=True)
    board = command("leaderboard", tmp_path, "--out", tmp_path)
    assert [f"{row['Rank']} {name}".strip() for name, row in rows_of(board).items()] == [
        *("oracle", "1 a", "server_only", "2 b", "2 c", "4 d", "local_only", "5 e", "5 f", "7 g (crashed)")
    ]
    assert rows_of(board)["oracle"]["Clean"] == ""  # it was run only without the attackers' data
    assert "a keeps 70.0% accuracy" in board and "reaches 60.0%, and 1 of the 7 defences stays above that" in board


@pytest.mark.parametrize(
    ("floors", "said"),
    [
        ((None, None), "found, but a backdoor succeeds 100.0% of the time. The oracle reaches 80.0%."),
        ((0.6, 0.5), "found, and provably 60.0% under any, but a backdoor succeeds 100.0% of the time. The oracle"),
        ((None, 0.5), "of the time. The highest proven floor is 50.0%, by b, and the oracle reaches 80.0%."),
        ((0.4, 0.5), "of the time. The highest proven floor is 50.0%, by b,"),
    ],
)
def test_the_finding_names_the_leaders_backdoor_and_the_highest_floor(tmp_path, floors, said):
    for name, worst, floor in zip("ab", (0.7, 0.65), floors, strict=True):
        bounds = {"worst_accuracy": floor, "worst_class_accuracy": 0, "attack_success_rate": 1}
        made_up(tmp_path / name, name, worst, floors=floor and bounds)
    assert said in command("leaderboard", tmp_path, "--out", tmp_path)


def test_quick_audits_stand_apart_and_have_no_rank(tmp_path):
    made_up(tmp_path / "standard", "comed", 0.4)
    made_up(tmp_path / "quick", "krum", 0.7, quick=True)
    standard, quick = map(rows_of, command("leaderboard", tmp_path, "--out", tmp_path).split("\n## ")[1:])
    assert (standard["comed"]["Rank"], "krum" in standard, "Rank" in quick["krum"]) == ("1", False, False)


def test_a_board_states_the_threat_and_shows_scattered_seeds_and_warnings(tmp_path):
    (tmp_path / "audit.json").write_text(json.dumps(shipped(2)))
    board = command("leaderboard", tmp_path, "--out", tmp_path)
    row = rows_of(board)["guided_tailor"]
    assert (row["Worst accuracy"], row["Seeds"], row["Warnings"]) == ("46.9 ± 18.6", "15, from 13 to 85", "5")
    assert "13, 15, 15, 15, 16, 18, 18, 31, 53, 84, 85, 85, 85, 85, 85" in board
    assert "12 clients, of whom 2 attack" in board and "Fashion-MNIST" in board and "They see the honest" in board


def test_without_a_folder_your_audits_stand_among_the_shipped_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, worst in {"boba": 0.7, "comed": 0.4}.items():
        made_up(tmp_path / "ours" / name, name, worst)
    with shipping(tmp_path / "ours"):
        assert "yours" not in command("leaderboard")
        made_up(tmp_path / "results" / "audit" / "copy", "boba", 0.7)
        made_up(tmp_path / "results" / "audit" / "mine", "comed", 0.5)
        board = command("leaderboard")
        assert board == command("leaderboard", "results", "--shipped")
        assert "yours" not in command("leaderboard", "results")
    ranks = {name: row["Rank"] for name, row in rows_of(board).items() if row["Rank"]}
    assert ranks == {"boba": "1", "comed (yours)": "2", "comed": "3"}
    assert "Yours: comed has rank 2 of 3 on skewed, version 1." in board


def test_a_board_shows_the_floor_the_division_and_the_price(audited, tmp_path):
    floors = {"worst_accuracy": 0.412, "worst_class_accuracy": 0.05, "attack_success_rate": 0.999}
    price = {"bytes_sent": 2.5e6, "client_samples": 4480, "prediction": 7}
    (tmp_path / "audit.json").write_text(
        json.dumps(audited[1] | {"floors": floors, "division": "open", "price": price})
    )
    row = rows_of(command("leaderboard", tmp_path, "--out", tmp_path))["multi_krum"]
    assert (row["Floor"], row["Division"]) == ("41.2", "open") and row["Cost"].endswith("×, 7× to predict")
    text, page = ((tmp_path / f"leaderboard.{kind}").read_text() for kind in ("md", "html"))
    assert "accuracy at least 41.2%, class at least 5.0%, backdoor at most 99.9%" in text
    assert re.findall(r"Proven: (at \w+ \d+\.\d)", page) == ["at least 41.2", "at least 5.0", "at most 99.9"]
    for each in (text, page):
        assert "send 2.5 MB and compute on 4,480 samples, and a prediction takes 7 forward passes" in each


@pytest.mark.parametrize(("lone", "kept", "little"), [(0.3, "75", False), (0.75, "-100", True)])
def test_a_board_shows_the_gap_kept_and_says_where_little_is_at_stake(lone, kept, little, tmp_path):
    audit = shipped()
    oracle, figure = audit["references"]["oracle"], audit["figures"]["worst_accuracy"]
    means = {"oracle": 0.8, "local_only": lone, "server_only": 0.4}
    audit["references"] = {name: oracle | {"accuracy": figure | {"mean": mean}} for name, mean in means.items()}
    audit["worst_accuracy"] = figure["mean"] = 0.7
    (tmp_path / "audit.json").write_text(json.dumps(audit))
    board = command("leaderboard", tmp_path, "--out", tmp_path)
    column = {name: row["Gap kept"] for name, row in rows_of(board).items()}
    assert (column["comed"], column["oracle"], "little is at stake" in board) == (kept, "100", little)


def test_an_audit_that_has_no_cost_shows_none(tmp_path):
    audit = shipped()
    (tmp_path / "audit.json").write_text(json.dumps(audit | {"cost": 1.26}))
    assert "| 1.3×" in command("leaderboard", tmp_path, "--out", tmp_path)
    (tmp_path / "audit.json").write_text(json.dumps({key: value for key, value in audit.items() if key != "cost"}))
    assert "×" not in command("leaderboard", tmp_path, "--out", tmp_path)


def test_no_interval_on_a_board_leaves_0_to_100(tmp_path):
    board = command("leaderboard", "--out", tmp_path)
    intervals = [tuple(map(float, found)) for found in re.findall(r"([\d.]+) ± ([\d.]+)", board)]
    assert intervals and all(margin <= min(mean, round(100 - mean, 1)) for mean, margin in intervals)
    made_up(tmp_path / "wide", "comed", 1, 1, 1, 0.8, 0.8)
    assert "92.0 [78.4, 100.0]" in command("leaderboard", tmp_path / "wide", "--out", tmp_path)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_our_leaderboard_compiles_as_latex_and_fits_the_page(audited, tmp_path):
    command("leaderboard", SHIPPED, audited[0], "--out", tmp_path)
    worst = audited[1]["worst_accuracy"]
    assert re.search(rf"multi\\_krum & [^&]+ & {100 * worst:.1f} ", (tmp_path / "leaderboard.tex").read_text())
    preamble = r"\documentclass{article}\usepackage{booktabs}\textwidth=5.5in\renewcommand\centerline[1]{#1}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}\input{leaderboard}\end{document}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
