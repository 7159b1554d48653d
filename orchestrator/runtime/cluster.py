"""Start a private Ray cluster that stays on loopback and contacts nothing, or join an existing one.

A plain `ray.init()` listens on every interface, asks cloud metadata addresses where it runs, writes a token into the
home folder, opens its own folder to every user, and joins whichever cluster was started last. Each measure below
removes one of these.
"""

import importlib.util
import logging
import os
import secrets
import site
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.runtime.environment import aws_keys, environment
from orchestrator.runtime.machine import cluster_nodes, this_machine
from orchestrator.runtime.placement import Node
from orchestrator.runtime.scratch import private_folder
from orchestrator.runtime.worker_output import LOGS_VARIABLE

OFFLINE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this is what keeps Linux on 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


@dataclass(frozen=True)
class Cluster:
    nodes: list[Node]
    dashboard: str | None = None
    """How to open it."""


def cluster_address(address: str | None) -> str | None:
    """The cluster to join, if any. `ray job submit` names its own in RAY_ADDRESS."""
    origin, address = "--address" if address else "RAY_ADDRESS", address or os.environ.get("RAY_ADDRESS")
    if address and "://" in address:
        raise InputError(
            f"{origin} = {address} is not allowed: that is an address for `ray job submit` or Ray Client. Submit "
            "the sweep as a job, give the head's HOST:PORT, or pass --address local to run on this machine"
        )
    return None if address in (None, "", "local") else address


@contextmanager
def ray_cluster(
    address: str | None = None, *, dashboard: bool = False, machine: Node | None = None
) -> Iterator[Cluster]:
    """Connect for the length of the block. A connection that the caller has already made is used as it is."""
    import ray

    with ExitStack() as stack:
        if ray.is_initialized():
            yield Cluster(cluster_nodes())
        elif address := cluster_address(address):
            _join(stack, address)
            yield Cluster(cluster_nodes())
        else:
            machine = machine or this_machine()
            yield Cluster([machine], _start(stack, machine, dashboard))


def _start(stack: ExitStack, machine: Node, dashboard: bool) -> str | None:
    from orchestrator.runtime.ray_internals import lean_head, private_settings

    if dashboard and importlib.util.find_spec("aiohttp_cors") is None:
        raise InputError('--dashboard needs the extra: pip install ".[dashboards]"')
    scratch = stack.enter_context(private_folder())
    # The head asks for cloud metadata unless its home holds this file, so it gets a home of its own.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    head_home = {"HOME": str(scratch), "USERPROFILE": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
    workers_home = dict.fromkeys(("HOME", "USERPROFILE"), str(Path.home()))

    rays_own = scratch / "ray"  # inside ours, since every worker that starts gives it mode 777 again
    token = secrets.token_hex(32)
    private = {"RAY_ADDRESS": None, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
    stack.enter_context(private_settings(OFFLINE | private | {LOGS_VARIABLE: f"{rays_own}/session_latest/logs"}))
    with environment(head_home | dict.fromkeys(aws_keys())), lean_head(workers_home, dashboard=dashboard):
        context = _connect(
            stack,
            scratch,
            address="local",
            num_cpus=int(machine.cpus),
            num_gpus=machine.gpus,
            include_dashboard=dashboard,
            dashboard_host="127.0.0.1",
            _temp_dir=str(rays_own),
            log_to_driver=False,
        )
    return f"http://{context.dashboard_url} (token: {token})" if dashboard else None


def _join(stack: ExitStack, address: str) -> None:
    from ray.exceptions import RayError

    scratch = stack.enter_context(private_folder())
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        _connect(stack, scratch, address=address)
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise InputError(
            f"--address = {address}: cannot join a Ray cluster there (HOST:PORT or auto): {error}"
        ) from None


def _connect(stack: ExitStack, scratch: Path, **options: Any) -> Any:
    """Away from the working folder, which Ray would put first on the workers' path, where a file can hide a package."""
    import ray

    from orchestrator.runtime.ray_internals import connecting

    on_path = Path.cwd() in (Path(folder).absolute() for folder in sys.path)
    folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    absolute = os.pathsep.join(str(Path(folder).absolute()) for folder in folders)
    stack.callback(ray.shutdown)
    with environment({"PYTHONPATH": absolute or None}), chdir(Path.cwd() if on_path else scratch), connecting():
        return ray.init(logging_level=logging.CRITICAL, **options)
