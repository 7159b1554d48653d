"""The share of the gap between staying alone and the oracle."""

import pytest

from fl_core import InputError
from orchestrator import make_table


def test_each_run_is_paired_with_the_references_of_its_seed_and_task(sweep):
    for mu, local, server in ((0, (0.5, 0.6), (0.6, 0.3)), (0.9, (0.2, 0.2), (0.3, 0.4))):
        sweep.seeds(0.99, 0.99, defense="oracle", mu=mu)
        sweep.seeds(0.9, 1.0, defense="oracle", attack="reverse", mu=mu)
        sweep.seeds(*local, defense="local_only", lr=0.3, mu=mu)
        sweep.seeds(*server, defense="server_only", mu=mu)
        sweep.seeds(0.6, 0.7, defense="krum", attack="alie", mu=mu)
    table = make_table(sweep.open(), metric="gap_kept", where={"defense": "krum"}, columns="mu")
    assert "25.0 ± 0.0" in table and "50.0 ± 0.0" in table


@pytest.mark.parametrize(
    ("references", "message"),
    [
        ({"oracle": 0.9, "server_only": 0.5}, "needs a run of local_only"),
        ({"oracle": 0.9, "local_only": 0.5}, "needs a run of server_only"),
        ({"oracle": 0.7, "local_only": 0.8, "server_only": 0.5}, "no gap to keep"),
        ({"oracle": 0.9, "local_only": 0.8, "local_only(balanced=false)": 0.7, "server_only": 0.5}, "several runs"),
    ],
)
def test_a_gap_that_is_not_known_or_not_there_is_refused(sweep, references, message):
    for defense, accuracy in {"krum": 0.6, **references}.items():
        sweep.add(accuracy, defense=defense)
    with pytest.raises(InputError, match=message):
        make_table(sweep.open(), metric="gap_kept")
