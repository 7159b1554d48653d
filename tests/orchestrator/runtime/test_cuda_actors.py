"""Actors that share one real GPU."""

import os

import pytest
import torch

from tests.orchestrator.faults.processes import BIN
from tests.orchestrator.runtime.rig import stored, unbroken

pytestmark = [pytest.mark.gpu, pytest.mark.ray]


@pytest.mark.parametrize(("clients_per_actor", "share"), [(1, 0.25), (3, 0.75), (0, 1)])
def test_a_trial_shares_the_gpu_unasked_and_outlives_a_lost_process(rig, start, clients_per_actor, share):
    holder = "client" if clients_per_actor else "driver"
    rig.arm(f"a-{holder}-5", "SIGKILL")
    command = BIN / "tailorbench", "run", rig.file("ab", clients_per_actor=clients_per_actor), "--out", rig.out
    output = start(*command, CUDA_VISIBLE_DEVICES=os.environ.get("CUDA_VISIBLE_DEVICES", "0")).ends_with(0)

    assert "going on from its checkpoint at round 4" in output
    assert {visit["gpus"] for visit in rig.visits(role=holder)} == {share}
    runs = stored(rig.out, "runs")
    assert [run["device"] for run in runs] == [torch.cuda.get_device_name()] * 2
    for run in runs:
        losses = [row["test_loss"] for row in stored(rig.out, "rounds") if row["run_id"] == run["run_id"]]
        assert losses == pytest.approx([row["test_loss"] for row in unbroken(run["variant"]).rounds], rel=1e-3)
