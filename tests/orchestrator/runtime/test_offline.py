"""A cluster that the product starts is watched inside a network of its own, from which nothing can get out."""

import ipaddress
import re
import shutil

import pytest

from tests.orchestrator.faults.processes import BIN, in_namespaces

# The default route and the second address tempt Ray, which looks for the machine's outward address.
NETWORK = "ip link set lo up; ip addr add 192.0.2.1/24 dev lo; ip route add default dev lo src 192.0.2.1"
ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.ray
@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_sweep_with_the_dashboard_stays_on_loopback_and_out_of_the_home_folder(rig, start, tmp_path):
    home, trace = tmp_path / "home", tmp_path / "trace"
    home.mkdir()
    strace = "strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg", "-o", trace
    command = BIN / "tailorbench", "run", rig.file("a"), "--out", rig.out, "--dashboard"

    output = start(*in_namespaces("-rn", NETWORK), *strace, *command, HOME=home).ends_with(0)

    assert "Ray dashboard: http://127.0.0.1:" in output
    calls = [(line, v4 or v6) for line in trace.read_text().splitlines() for v4, v6 in ADDRESS.findall(line)]
    assert any("bind(" in line for line, _ in calls)
    assert any("connect(" in line for line, _ in calls)
    assert [line for line, address in calls if not is_loopback(address) or "htons(53)" in line] == []
    assert {visit["home"] for visit in rig.visits()} == {str(home)}
    assert not [path for path in home.iterdir() if "ray" in path.name]
