"""The private cluster's one node: only the processes that a sweep needs. `ray.init` has no options for this."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from orchestrator.runtime import fork_server


@contextmanager
def lean_head(workers_environment: Mapping[str, str], *, dashboard: bool) -> Iterator[None]:
    """Shapes the node that `ray.init` starts inside the block.

    The workers get their environment from the raylet, since a `runtime_env` would have each import Ray twice.
    """
    from ray._private import node, services, utils

    class Head(node.Node):
        def start_raylet(self, *arguments: Any, **options: Any) -> None:
            if fork_server.SOCKET_VARIABLE in workers_environment:
                self._ray_params.worker_path = fork_server.__file__
            with patch.dict(os.environ, workers_environment):
                super().start_raylet(*arguments, **options)

    with ExitStack() as stack:
        if not dashboard:  # these serve only it and the autoscaler, and take 50 to 80 MB each
            for name in ("start_api_server", "start_monitor", "start_log_monitor"):
                setattr(Head, name, lambda *_, **__: None)
            stack.enter_context(patch.object(utils, "get_dashboard_dependency_error", ImportError))
        # `timeout` signals our whole group, but Ray must outlive the last checkpoint. On Linux it still dies with us.
        if sys.platform == "linux":
            stack.enter_context(patch.object(services, "ConsolePopen", partial(subprocess.Popen, process_group=0)))
        stack.enter_context(patch.object(node, "Node", Head))
        yield


@contextmanager
def forking_workers(private_folder: Path) -> Iterator[dict[str, str]]:
    """Run the fork server, and give the variables that lead the raylet to it. Only Linux forks safely."""
    import ray
    from packaging.version import Version

    # Ray 2.55 reads a worker's job from the environment at import, which for a forked worker is too early.
    if sys.platform != "linux" or Version(ray.__version__) < Version("2.61"):
        yield {}
        return
    path = str(private_folder / "fork")
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, "-P", fork_server.__file__, "serve", str(listener.fileno())],
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            process_group=0,  # out of reach of Ctrl-C, which the main process handles
        )
    with server:
        try:
            yield {fork_server.SOCKET_VARIABLE: path}
        finally:
            server.kill()
