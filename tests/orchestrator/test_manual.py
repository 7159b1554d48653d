"""The pages of the manual that run sweeps are followed on the shared cluster."""

import json
import re
from pathlib import Path

import pytest

from fl_core import run_trial
from orchestrator import load_results, run_sweep
from tests.docs.reader import ON_AN_AUDIT, ON_SWEEPS, ON_THE_DEMO, follow, readers_folder  # noqa: F401
from tests.manual import blocks

pytestmark = pytest.mark.usefixtures("readers_folder")


def test_the_demo_and_its_analysis(cluster):
    names = follow(*ON_THE_DEMO)
    assert len(names["done"]) == len(load_results("results/both").runs) == 10
    assert r"\toprule" in Path("table.tex").read_text("utf-8")
    assert Path("results/quickstart/report.html").is_file()


def test_sweeps_tuning_and_searches(cluster):
    names = follow(*ON_SWEEPS)
    assert names["swept"].results.runs["mu"].tolist() == [0.9]
    assert names["tuned"].final.results.runs["lr"].tolist() == [0.1]
    assert names["found"].best.keys() == {"attack.z"}


def test_a_rule_an_attack_a_model_and_a_data_set_reach_the_actors(cluster):
    Path("all.yaml").write_text(blocks("extending.md", "yaml")[1].replace("my_pieces.py", "my_pieces.py, my_rule.py"))
    overrides = {"defense": "drop_longest", "rounds": 30, "resources.clients_per_actor": 12}
    run = run_sweep("all.yaml", "out", overrides=overrides, quiet=True).results.runs.iloc[0]
    assert run["model"] == "tanh_net(width=8)"
    assert run["final_accuracy"] == run_trial(json.loads(run["config"])).final_accuracy > 0.8


@pytest.mark.slow
def test_the_tutorial_and_its_audit(cluster):
    names = follow(*ON_AN_AUDIT)
    assert names["result"].final_accuracy < names["verdict"]["clean_accuracy"]
    for table in re.findall(r"\\input\{(\w+)\}", *blocks("tutorial.md", "latex")):
        assert r"median\_clip" in Path(f"{table}.tex").read_text("utf-8")
