"""A sweep's use of one cluster: each trial's layout, and how many trials run at once."""

from collections.abc import Iterable, Sequence
from functools import cache

from fl_core.settings import Settings
from orchestrator.runtime.placement import Layout, Node, capacity, gpu_packing, lay_out, require_fit
from orchestrator.space.preflight import Preflight
from orchestrator.space.resources import Resources

_USABLE_MEMORY = 0.8
_GROWING_CLUSTER = 64  # trials kept in flight to show an autoscaler the demand


class Allocation:
    """With `wait`, the cluster is expected to grow, so its present size limits nothing."""

    def __init__(self, resources: Resources, nodes: Sequence[Node], preflight: Preflight, *, wait: bool) -> None:
        self._resources, self._nodes, self._preflight, self._wait = resources, nodes, preflight, wait
        self.layout = cache(lambda clients: lay_out(clients, resources, nodes))
        self._capacity = cache(lambda clients: capacity(self.layout(clients), nodes))

    def require_fit(self, trials: Iterable[Settings]) -> None:
        for clients in {settings.clients for settings in trials}:
            layout = self.layout(clients)
            if not self._wait:
                require_fit(layout, self._nodes)

    def concurrency(self, settings: Settings) -> int:
        limit = self._resources.max_concurrent
        fitting = self._capacity(settings.clients)
        if self._wait:
            return max(fitting, _GROWING_CLUSTER) if limit == "auto" else limit
        if limit == "auto":
            limit = int(_USABLE_MEMORY * sum(node.memory for node in self._nodes) / self._memory(settings))
        return max(min(limit, fitting), 1)

    def describe(self, trials: Iterable[Settings]) -> list[str]:
        """A line or two for each size of trial."""
        largest: dict[int, Settings] = {}
        for settings in trials:
            known = largest.setdefault(settings.clients, settings)
            if self._preflight.parameters(settings) > self._preflight.parameters(known):
                largest[settings.clients] = settings
        lines = []
        for clients, settings in sorted(largest.items()):
            layout: Layout = self.layout(clients)
            data = self._preflight.data(settings)
            lines.append(
                f"{clients} clients: {layout}; {self.concurrency(settings)} at once; about "
                f"{self._memory(settings) / 1e9:.1f} GB a trial, and "
                f"{(data.x_train.nbytes + data.x_test.nbytes) / 1e9:.1f} GB of data a node"
            )
            for index, shares in enumerate(gpu_packing(layout), start=1):
                counted = " + ".join(f"{shares.count(share)} × {share:g}" for share in dict.fromkeys(shares))
                lines.append(f"  GPU {index}: {counted}")
        return lines

    def _memory(self, settings: Settings) -> float:
        return self.layout(settings.clients).memory(settings.clients, self._preflight.parameters(settings))
