"""A driver's way to one client actor: pipes where the two share a node, and otherwise Ray calls."""

from typing import Any, NoReturn

import ray
from ray.exceptions import GetTimeoutError

from orchestrator.runtime.pipes import Pipes


class ActorLink:
    """Each `ask` is followed by one `answer`. On either way, a fault is raised as Ray would raise it."""

    def __init__(self, actor: Any, timeout: float, pipes: Pipes | None) -> None:
        self._actor, self._timeout, self._pipes = actor, timeout, pipes
        self._call = actor.serve.remote() if pipes else None

    @property
    def nearby(self) -> bool:
        return self._pipes is not None

    def ask(self, method: str, *arguments: Any) -> None:
        if self._pipes is None:
            self._call = getattr(self._actor, method).remote(*arguments)
            return
        try:
            self._pipes.send((method, arguments))
        except (EOFError, TimeoutError) as error:
            self._raise_cause(error)

    def answer(self) -> Any:
        if self._pipes is None:
            return self._result()
        try:
            return self._pipes.receive()
        except (EOFError, TimeoutError) as error:
            self._raise_cause(error)

    def close(self) -> None:
        """This ends the actor's long call, so that it can take the next trial."""
        if self._pipes:
            self._pipes.close()
            self._pipes = None

    def _result(self) -> Any:
        try:
            return ray.get(self._call, timeout=self._timeout)  # type: ignore[arg-type]
        except GetTimeoutError:
            raise self._silence() from None

    def _raise_cause(self, error: Exception) -> NoReturn:
        if isinstance(error, EOFError):
            self._result()  # raises the actor's exception, or its death
        raise self._silence() from None

    def _silence(self) -> GetTimeoutError:
        return GetTimeoutError(f"a client did not answer within resources.client_timeout = {self._timeout:g} seconds")
