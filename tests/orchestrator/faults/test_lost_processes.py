"""Actors that die or fall silent in mid-trial."""

import psutil
import pytest
import ray

from tests.orchestrator.runtime.rig import assert_unbroken, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]


def assert_nothing_is_held(rig):
    workers = {visit["pid"] for visit in rig.visits()}
    wait_until(lambda: not any(map(psutil.pid_exists, workers)), "the actors to end")
    wait_until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], "the CPUs to be free")


def test_a_trial_goes_on_from_its_checkpoint_after_each_kind_of_loss(rig, capsys):
    rig.arm("a-client-3", "SIGKILL")
    rig.arm("a-driver-6", "SIGTERM")
    rig.arm("a-client-8", "SIGTERM")
    rig.arm("a-client-9", "SIGSTOP")
    outcome = rig.run("a", clients_per_actor=3, client_timeout=5)

    assert not outcome.failed
    assert rig.attempts("a") == [1, 3, 5, 7, 9]
    assert "did not answer within resources.client_timeout = 5 seconds" in capsys.readouterr().err
    assert_unbroken(rig.out, "a")
    assert_nothing_is_held(rig)


def test_a_sigterm_during_a_finaliser_ends_the_actor_without_a_traceback(rig, capsys):
    rig.arm("a-client-3", "finaliser")
    rig.arm("a-driver-6", "finaliser")
    outcome = rig.run("a", clients_per_actor=3)

    assert "Traceback" not in capsys.readouterr().err
    assert not outcome.failed
    assert rig.attempts("a") == [1, 3, 5]
    assert_unbroken(rig.out, "a")
    assert_nothing_is_held(rig)
