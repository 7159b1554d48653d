"""Where clients live changes what a trial holds, and no bit of its result."""

from pathlib import Path

import pytest

from tests.orchestrator.runtime.rig import assert_unbroken

pytestmark = pytest.mark.usefixtures("cluster")


def shares(rig, **wanted):
    """The GPU share of each process that was seen."""
    return {visit["pid"]: visit["gpus"] for visit in rig.visits(**wanted)}


def test_each_client_has_an_actor_with_its_share_which_the_next_trial_reuses(rig):
    rig.run("ab", clients_per_actor=1, gpus_per_client=0.3, driver_gpus=0.0769)

    assert list(shares(rig, cell="a", role="client").values()) == pytest.approx([0.3] * 3)
    assert list(shares(rig, cell="a", role="driver").values()) == pytest.approx([0.0769])
    assert shares(rig, cell="b") == shares(rig, cell="a")
    assert {visit["home"] for visit in rig.visits()} == {str(Path.home())}
    assert_unbroken(rig.out, "ab")


def test_packed_clients_hold_the_sum_of_their_shares_and_outlive_a_bug_in_one(rig):
    rig.arm("a-client-1", "raise")
    outcome = rig.run("ab", clients_per_actor=2, gpus_per_client=0.25)

    assert sorted(shares(rig, cell="b", role="client").values()) == [0.25, 0.5]
    assert rig.attempts("a") == [1]
    error = outcome.results.runs.set_index("variant")["error"]["a"]
    assert "trap_plugin.py" in error
    assert error.endswith("ZeroDivisionError: a bug in the plug-in")
    assert "\x1b" not in error

    assert rig.run("ab").ran == outcome.failed
    assert_unbroken(rig.out, "ab")
