"""Start a private Ray cluster that stays on loopback and contacts nothing, or join an existing one.

A plain `ray.init()` listens on every interface, asks cloud metadata addresses where it runs, writes a token
into the home folder, and joins whichever cluster was started last. Each measure below removes one of these.
"""

import importlib.util
import logging
import os
import secrets
import shutil
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.runtime.head import forking_workers, lean_head
from orchestrator.runtime.machine import this_machine
from orchestrator.runtime.placement import Node

OFFLINE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this is what keeps Linux on 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "disabled:",
}
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
_LONGEST_TEMP = 20  # Ray puts sockets far below it, and a socket's path may have 107 bytes


@dataclass(frozen=True)
class Cluster:
    nodes: list[Node]
    dashboard: str | None = None
    """How to open it."""


def cluster_address(address: str | None) -> str | None:
    """The cluster to join, if any. `ray job submit` names its own in RAY_ADDRESS."""
    address = address or os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


@contextmanager
def ray_cluster(
    address: str | None = None, *, dashboard: bool = False, machine: Node | None = None
) -> Iterator[Cluster]:
    """Connect for the length of the block. A connection that the caller has already made is used as it is."""
    import ray

    with ExitStack() as stack:
        if ray.is_initialized():
            yield Cluster(_nodes())
        elif address := cluster_address(address):
            stack.callback(ray.shutdown)
            _join(address)
            yield Cluster(_nodes())
        else:
            machine = machine or this_machine()
            yield Cluster([machine], _start(stack, machine, dashboard))


@contextmanager
def environment(values: Mapping[str, str | None]) -> Iterator[None]:
    """Set variables, or with None remove them, for the length of the block."""

    def apply(changes: Mapping[str, str | None]) -> None:
        for key, value in changes.items():
            os.environ.pop(key, None) if value is None else os.environ.update({key: value})

    before = {key: os.environ.get(key) for key in values}
    apply(values)
    try:
        yield
    finally:
        apply(before)


def _start(stack: ExitStack, machine: Node, dashboard: bool) -> str | None:
    import ray
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    if dashboard and importlib.util.find_spec("aiohttp_cors") is None:
        raise InputError('--dashboard needs the extra: pip install ".[dashboards]"')
    parent = tempfile.gettempdir()
    scratch = Path(tempfile.mkdtemp(prefix="tb-", dir=parent if len(os.fsencode(parent)) <= _LONGEST_TEMP else "/tmp"))
    stack.callback(shutil.rmtree, scratch, ignore_errors=True)
    # The head asks for cloud metadata unless its home holds this file, so it gets a home of its own.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    head_home = {"HOME": str(scratch), "USERPROFILE": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
    workers_home = dict.fromkeys(("HOME", "USERPROFILE"), str(Path.home()))

    token = secrets.token_hex(32)
    private = {"RAY_ADDRESS": None, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
    stack.enter_context(environment(OFFLINE | private))
    # Ray reads these two once, perhaps before the variables above were set.
    AuthenticationTokenLoader.instance().reset_cache()
    stack.callback(AuthenticationTokenLoader.instance().reset_cache)
    stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False

    forking = stack.enter_context(forking_workers(scratch))
    stack.callback(ray.shutdown)
    with environment(head_home), lean_head(workers_home | forking, dashboard=dashboard):
        context = ray.init(
            address="local",
            num_cpus=int(machine.cpus),
            num_gpus=machine.gpus,
            include_dashboard=dashboard,
            dashboard_host="127.0.0.1",
            _temp_dir=str(scratch),
            **_QUIET,
        )
    return f"http://{context.dashboard_url} (token: {token})" if dashboard else None


def _join(address: str) -> None:
    import ray

    if "://" in address:
        raise InputError(f"--address = {address} is not allowed: give HOST:PORT or auto, or use `ray job submit`")
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, **_QUIET)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"--address = {address}: cannot join a Ray cluster there (HOST:PORT or auto): {error}"
        ) from None


def _nodes() -> list[Node]:
    import ray

    nodes = []
    for resources in (node["Resources"] for node in ray.nodes() if node["Alive"]):
        # A GPU that is only declared has no type, and Apple's cannot run CUDA.
        types = [key.lower() for key in resources if key.startswith("accelerator_type:")]
        gpus = int(resources.get("GPU", 0))
        cuda = gpus > 0 and any("apple" not in name for name in types)
        memory = resources.get("memory", 0) + resources.get("object_store_memory", 0)
        nodes.append(Node(resources.get("CPU", 0), gpus, memory, cuda))
    return nodes
