"""The ways in which people start a sweep."""

import os
import signal
import sys

import pytest

from tests.orchestrator.faults.processes import BIN
from tests.orchestrator.runtime.rig import assert_unbroken

pytestmark = pytest.mark.slow

SCRIPT = """
import sys
from fl_core import Rule, register, run_trial
from orchestrator import ray_cluster, run_sweep

FACTOR = 1

def shrunk(vector):
    return FACTOR * vector

@register("mine")
class Mine(Rule):
    power: float = 1

    def combine(self, updates, context):
        return shrunk(updates.median) * self.power

base = {"defense": {"name": "mine", "power": 2}, "rounds": 3, "clients": 3, "byzantine": 1, "model": "cnn"}
with ray_cluster():
    for FACTOR, trained in ((1, 1), (1, 0), (3, 1)):
        outcome = run_sweep({"base": base, "resources": {"clients_per_actor": 3}}, "out")
        assert (len(outcome.ran), outcome.failed) == (trained, ()), outcome
        assert outcome.results.rounds.test_loss.tolist() == [run_trial(base).rounds[-1]["test_loss"]]
"""


def test_a_rule_of_the_running_script_is_swept_and_run_again_once_it_changes(start):
    start(sys.executable, "-c", SCRIPT).ends_with(0)


def test_under_uv_beside_files_named_like_packages_the_first_sigterm_stops_it(rig, start, tmp_path):
    for name in ("orchestrator", "fl_core", "torch"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('the wrong one')")
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "paper"\nversion = "1"')
    uv = BIN / "uv", "run", "--offline", "--no-sync", "--no-cache"
    command = *uv, "tailorbench", "run", rig.file("ab"), "--out", rig.out
    environment = {"UV_PROJECT_ENVIRONMENT": BIN.parent, "PYTHONPATH": ""}
    rig.arm("b-driver-5", "wait")
    process = start(*command, **environment)
    process.until(lambda: rig.caught("b-driver-5"), "the second cell")
    os.kill(process.pid, signal.SIGTERM)
    assert "Interrupted" in process.ends_with(130)
    start(*command, **environment).ends_with(0)
    assert_unbroken(rig.out, "ab")


def test_a_console_without_greek_letters_can_list(start):
    assert "robust_tailor" in start(BIN / "tailorbench", "list", PYTHONIOENCODING="ascii").ends_with(0)
