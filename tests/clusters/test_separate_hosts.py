"""A head and two workers that share nothing but a network, which then fails."""

import json
import time

import numpy as np
import pytest

from orchestrator import run_audit
from tests.clusters.hosts import ADDRESSES
from tests.orchestrator.audit.tiny import TRACK
from tests.orchestrator.runtime.rig import STATEFUL, assert_unbroken, stored
from tests.orchestrator.without_ray import standing_in
from tests.trials import digits

HEAD = f"{ADDRESSES['head']}:6379"
FILE = {"name": "npz", "path": "digits.npz", "standardise": False}
APART = {"clients_per_actor": 2, "cpus_per_actor": 1}  # three CPUs, which fit neither worker


def join(host):
    return host.start_ray(f"--address={HEAD}", "--num-cpus=2")


@pytest.fixture
def head(network, rig):
    arrays = {name: getattr(digits(), name) for name in ("x_train", "y_train", "x_test", "y_test")}
    np.savez(rig.private / "digits.npz", **arrays)
    head = network.boot("head")
    head.start_ray("--head", "--port=6379", "--num-cpus=0", "--include-dashboard=false")
    return head


@pytest.fixture
def workers(network, head, rig):
    """Each one's `ray start`."""
    nodes = {name: join(network.boot(name)) for name in ("left", "right")}
    for name in nodes:
        network.hosts[name].run("test", "!", "-e", rig.private)
    return nodes


def sweep(head, rig, cells):
    space = rig.file(cells, STATEFUL | {"dataset": FILE}, **APART)
    return head.start("tailorbench", "run", space, "--out", rig.out, "--address", HEAD)


def hosts_of(rig, cell):
    """That of the cell's last driver, and the other."""
    own = rig.visits(cell=cell, role="driver")[-1]["host"]
    return own, ({"left", "right"} - {own}).pop()


def test_a_sweep_outlasts_delay_cut_links_and_a_killed_host(network, head, workers, rig):
    for name in workers:
        network.hosts[name].delay(10)
        assert network.hosts[name].seconds_to_connect(HEAD) > 0.015  # 20 ms there and back, by a coarse timer
    for cell in "bcd":
        rig.arm(f"{cell}-driver-5", "wait")
    running = sweep(head, rig, "abcd")

    # A short cut costs nothing but its time.
    running.until(lambda: rig.caught("b-driver-5"), "round 5 of b")
    driver, far = hosts_of(rig, "a")
    assert far in {visit["host"] for visit in rig.visits(cell="a", role="client")}
    network.hosts[far].cut()
    rig.release()
    time.sleep(5)
    assert max(visit["round"] for visit in rig.visits(cell="b")) <= 6
    network.hosts[far].mend()

    # After a long one Ray has given the node up, and it must be started again.
    running.until(lambda: rig.caught("c-driver-5"), "round 5 of c")
    assert "lost a process" not in running.output
    network.hosts[far].cut()
    rig.release()
    running.until_it_says("No node fits a trial")
    network.hosts[far].mend()
    workers[far].ends_with(1)
    join(network.hosts[far])
    running.until_it_says("The trials fit the cluster again")

    running.until(lambda: rig.caught("d-driver-5"), "round 5 of d")
    driver, _ = hosts_of(rig, "d")
    network.hosts[driver].kill()
    running.until(lambda: running.output.count("No node fits a trial") == 2, "the second warning")
    join(network.boot(driver))

    output = running.ends_with(0, tidily=False)
    assert [cell for cell in "abcd" if f"{cell}: going on from its checkpoint at round 4" in output] == ["c", "d"]
    assert_unbroken(rig.out, "abcd")


def without_clocks(rows):
    return sorted(json.dumps({key: value for key, value in row.items() if "seconds" not in key}) for row in rows)


def test_an_audit_that_loses_a_host_gives_the_verdict_of_a_local_one(network, head, workers, rig):
    track, plugin, here = rig.private / "tiny.json", rig.private / "my_rule.py", rig.private / "here"
    track.write_text(json.dumps(TRACK | {"settings": TRACK["settings"] | {"dataset": FILE}}))
    plugin.write_text(RULE)
    words = "audit", "my_rule", "--plugin", plugin, "--track", track, "--quick", "--out", rig.out, "--address", HEAD
    audit = head.start("tailorbench", *words)
    audit.until(lambda: len(list(rig.out.glob("runs/*"))) >= 30, "thirty runs")
    network.hosts["left"].kill()
    assert "lost a process" in audit.ends_with(0, tidily=False)  # Ray passes on a worker's last words

    with standing_in():
        local = run_audit("my_rule", track, here, plugins=[plugin], quick=True, quiet=True).verdict
    verdict = json.loads((rig.out / "audit.json").read_text())
    for key in ("defense", "attacks", "references", "clean_accuracy", "worst_accuracy"):
        assert verdict[key] == local[key]
    for table in ("rounds", "metrics"):
        assert without_clocks(stored(rig.out, table)) == without_clocks(stored(here, table))


RULE = """
from fl_core import Rule, register


@register("my_rule")
class MyRule(Rule):
    def combine(self, updates, context):
        return updates.median
"""
