"""Every use of Ray's private names, each for lack of a public setting. Check them when Ray's version changes."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from ray._private import node, ray_constants, services, utils
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

from orchestrator.runtime.environment import environment


@contextmanager
def connecting() -> Iterator[None]:
    """Around any `ray.init`."""
    with (
        # Under `uv run` each worker would build an environment. The public variable is read only as Ray is imported.
        _replaced(ray_constants, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False),
        # Ray shows the whole cluster a job's command line, where a URI may hold keys.
        _replaced(utils, get_entrypoint_name=lambda: "tailorbench"),
    ):
        yield


@contextmanager
def private_settings(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Sets the variables for the token and for loopback. Ray reads them once, and may have done so already."""
    try:
        with environment(variables), _replaced(ray_constants, ENABLE_RAY_CLUSTER=False):
            _reread_authentication()
            yield
    finally:
        _reread_authentication()


@contextmanager
def lean_head(workers_environment: Mapping[str, str], *, dashboard: bool) -> Iterator[None]:
    """Shapes the node that `ray.init` starts inside the block."""

    class Head(node.Node):
        def start_raylet(self, *arguments: Any, **options: Any) -> None:
            with environment(workers_environment):  # a `runtime_env` would have each worker import Ray twice
                super().start_raylet(*arguments, **options)

    with ExitStack() as stack:
        if not dashboard:  # these serve only it and the autoscaler, and take 50 to 80 MB each
            for name in ("start_api_server", "start_monitor", "start_log_monitor"):
                setattr(Head, name, lambda *_, **__: None)
            stack.enter_context(_replaced(utils, get_dashboard_dependency_error=ImportError))
        # `timeout` signals our whole group, but Ray must outlive the last checkpoint. On Linux it still dies with us.
        if sys.platform == "linux":
            stack.enter_context(_replaced(services, ConsolePopen=partial(subprocess.Popen, process_group=0)))
        stack.enter_context(_replaced(node, Node=Head))
        yield


@contextmanager
def lean_tune() -> Iterator[None]:
    """Around any `Tuner.fit`."""
    from ray.tune.execution import class_cache, tune_controller
    from ray.tune.experiment import trial

    with (
        # Tune copies AWS's keys into its actors' `runtime_env`. We cannot unset them, since the store reads them.
        _replaced(class_cache, ENV_VARS_TO_PROPAGATE=set(), DEFAULT_ENV_VARS={}),
        # For each trial it asks the cluster for the same class, and its actor twice for figures that nobody reads.
        _replaced(trial, **{name: cache(getattr(trial, name)) for name in ("get_trainable_cls", "validate_trainable")}),
        _replaced(trial.Trial, set_ray_actor=lambda self, actor: setattr(self.temporary_state, "ray_actor", actor)),
        # It also describes each trial for a restore that never happens.
        _replaced(tune_controller.TuneController, _mark_trial_to_checkpoint=lambda *_: None),
    ):
        yield


@contextmanager
def keeping_idle_actors(seconds: float) -> Iterator[Callable[[], None]]:
    """Tune ends all idle actors but one at once, so each stage of a search would start them again and import torch.

    This keeps them until none has become idle for `seconds`, or a trial of another shape needs the room. It yields a
    way to stop keeping them.
    """
    from ray.tune.execution import tune_controller

    until = 0.0

    def let_go() -> None:
        nonlocal until
        until = 0.0

    class Patient(tune_controller._ObjectCache):
        """A key is a trial's shape. `_max_num_objects` counts the trials of each that wait for an actor."""

        def cache_object(self, key: Any, obj: Any) -> bool:
            nonlocal until
            until = time.monotonic() + seconds
            self._cached_objects[key].append(obj)
            self._num_cached_objects += 1
            return True

        def flush_cached_objects(self, force_all: bool = False) -> Any:
            idle = {key for key, actors in self._cached_objects.items() if actors}
            in_the_way = any(count and idle - {key} for key, count in self._max_num_objects.items())
            if force_all or in_the_way or time.monotonic() > until:
                yield from super().flush_cached_objects(force_all)

    with _replaced(tune_controller, _ObjectCache=Patient):
        yield let_go


def is_rays_exit(error: BaseException | None) -> bool:
    """Ray ends a worker that gets SIGTERM, as from Slurm or Kubernetes, by raising this in whatever code is running."""
    return isinstance(error, SystemExit) and hasattr(error, "ray_terminate_msg")


def _reread_authentication() -> None:
    Config.initialize("")  # Ray 2.55 fixes the mode when it is imported
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _replaced(module: object, **values: object) -> Iterator[None]:
    """A name that Ray no longer has is an error, or a guard would be lost in silence."""
    before = {name: getattr(module, name) for name in values}
    try:
        for name, value in values.items():
            setattr(module, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(module, name, value)
