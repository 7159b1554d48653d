"""The ways in which people start a sweep."""

import sys

import pytest

from tests.orchestrator.faults.processes import BIN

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

base = {"defense": {"name": "mine", "power": 2}, "rounds": 3, "clients": 3, "byzantine": 1}
with ray_cluster():
    for FACTOR, trained in ((1, 1), (1, 0), (3, 1)):
        outcome = run_sweep({"base": base, "resources": {"clients_per_actor": 0}}, "out")
        assert (len(outcome.ran), outcome.failed) == (trained, ()), outcome
        assert outcome.results.rounds.test_loss.tolist() == [run_trial(base).rounds[-1]["test_loss"]]
"""


@pytest.mark.ray
@pytest.mark.slow
def test_a_rule_of_the_running_script_is_swept_and_run_again_once_it_changes(start):
    start(sys.executable, "-c", SCRIPT).ends_with(0)


@pytest.mark.slow
def test_a_console_without_greek_letters_can_list(start):
    assert "robust_tailor" in start(BIN / "tailorbench", "list", PYTHONIOENCODING="ascii").ends_with(0)
