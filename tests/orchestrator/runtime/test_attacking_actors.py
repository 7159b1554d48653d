"""An attack's instructions reach its clients wherever they live."""

import pytest

from fl_core import run_trial
from orchestrator import run_sweep
from tests.orchestrator.runtime.rig import assert_same, stored
from tests.trials import SMALL


@pytest.mark.usefixtures("cluster")
def test_combined_backdoors_give_the_same_bits_in_actors(tmp_path):
    attacks = ["a3fl", {"name": "dba", "delivery": ["masked", "scaled"]}, "sign_flip", "poisonedfl"]
    sampled = {"byzantine": 5, "clients_per_round": 8, "local_steps": 2, "schedule": {"name": "window", "stop": 4}}
    base = SMALL | sampled | {"attack": {"name": "combined", "attacks": attacks}}
    run_sweep({"base": base, "resources": {"clients_per_actor": 9}}, tmp_path)
    (run,) = stored(tmp_path, "runs")
    assert_same(tmp_path, run, run_trial(base))
