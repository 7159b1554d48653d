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
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from fl_core.ground.errors import InputError
from orchestrator.runtime.head import forking_workers, lean_head
from orchestrator.runtime.machine import cluster_nodes, this_machine
from orchestrator.runtime.placement import Node
from orchestrator.runtime.worker_output import LOGS_VARIABLE

OFFLINE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this is what keeps Linux on 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL}
_LONGEST_TEMP = 20  # Ray puts sockets far below it, and a socket's path may have 107 bytes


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
            stack.callback(ray.shutdown)
            with _same_imports_in_workers(stack.enter_context(tempfile.TemporaryDirectory())):
                _join(address)
            yield Cluster(cluster_nodes())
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


def scratch_parent() -> str:
    """Windows has neither /tmp nor Unix sockets, whose paths must be short."""
    parent = tempfile.gettempdir()
    return parent if sys.platform == "win32" or len(os.fsencode(parent)) <= _LONGEST_TEMP else "/tmp"


@contextmanager
def _same_imports_in_workers(empty_folder: str | Path) -> Iterator[None]:
    """Around `ray.init`, which puts the working folder first on the workers' path, where any file can hide a package.

    Under `uv run` it would also have each worker build an environment of its own.
    """
    from ray._private import ray_constants

    on_path = Path.cwd() in (Path(folder).absolute() for folder in sys.path)
    folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    absolute = os.pathsep.join(str(Path(folder).absolute()) for folder in folders)
    with (
        environment({"PYTHONPATH": absolute or None}),
        patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        chdir(Path.cwd() if on_path else empty_folder),
    ):
        yield


def _start(stack: ExitStack, machine: Node, dashboard: bool) -> str | None:
    import ray
    from ray._private import ray_constants

    if dashboard and importlib.util.find_spec("aiohttp_cors") is None:
        raise InputError('--dashboard needs the extra: pip install ".[dashboards]"')
    scratch = Path(tempfile.mkdtemp(prefix="tb-", dir=scratch_parent()))
    stack.callback(shutil.rmtree, scratch, ignore_errors=True)
    # The head asks for cloud metadata unless its home holds this file, so it gets a home of its own.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    head_home = {"HOME": str(scratch), "USERPROFILE": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
    workers_home = dict.fromkeys(("HOME", "USERPROFILE"), str(Path.home()))

    token = secrets.token_hex(32)
    private = {"RAY_ADDRESS": None, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
    private[LOGS_VARIABLE] = str(scratch / "session_latest" / "logs")
    stack.callback(_reread_authentication)
    stack.enter_context(environment(OFFLINE | private))
    # Ray reads these settings once, perhaps before the variables above were set.
    _reread_authentication()
    stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False

    forking = stack.enter_context(forking_workers(scratch))
    stack.callback(ray.shutdown)
    with (
        environment(head_home),
        lean_head(workers_home | forking, dashboard=dashboard),
        _same_imports_in_workers(scratch),
    ):
        context = ray.init(
            address="local",
            num_cpus=int(machine.cpus),
            num_gpus=machine.gpus,
            include_dashboard=dashboard,
            dashboard_host="127.0.0.1",
            _temp_dir=str(scratch),
            log_to_driver=False,
            **_QUIET,
        )
    return f"http://{context.dashboard_url} (token: {token})" if dashboard else None


def _reread_authentication() -> None:
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")  # Ray 2.55 fixes the mode when it is imported
    AuthenticationTokenLoader.instance().reset_cache()


def _join(address: str) -> None:
    import ray

    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, **_QUIET)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"--address = {address}: cannot join a Ray cluster there (HOST:PORT or auto): {error}"
        ) from None
