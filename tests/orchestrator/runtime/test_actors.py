"""Where clients live changes what a trial holds, and no bit of its result."""

from pathlib import Path

import pytest

from tests.orchestrator.runtime.rig import assert_unbroken


def shares(rig, **wanted):
    """The GPU share of each process that was seen."""
    return {visit["pid"]: visit["gpus"] for visit in rig.visits(**wanted)}


@pytest.mark.slow
def test_actors_hold_their_clients_shares_and_outlive_a_bug_which_the_next_run_retries(cluster, rig):
    rig.arm("a-client-3", "raise")
    outcome = rig.run("ab", clients_per_actor=2, gpus_per_client=0.3, driver_gpus=0.0769)

    assert sorted(shares(rig, cell="b", role="client").values()) == pytest.approx([0.3, 0.6])
    assert list(shares(rig, cell="b", role="driver").values()) == pytest.approx([0.0769])
    assert shares(rig, cell="b") == shares(rig, cell="a")
    assert {visit["home"] for visit in rig.visits()} == {str(Path.home())}
    assert outcome.results.runs["error"].dropna().item().endswith("ZeroDivisionError: a bug in the plug-in")

    assert rig.run("ab").ran == outcome.failed
    assert rig.attempts("a") == [1, 3]
    assert_unbroken(rig.out, "ab")
