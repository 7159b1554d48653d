"""The control for every defence that uses server data."""

from fl_core.contracts.defense import Aggregate, Context, Defense
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("server_only")
class ServerOnly(Defense):
    """Ignores the clients and trains on the public set, with as many samples a round as they all use (ours)."""

    weighting = "It reads no update, so the samples change nothing."
    uses_public_data = True

    def apply(self, updates: Updates, context: Context) -> Aggregate:
        return Aggregate(context.probe.simulated_updates(updates.n, context.rng).mean(dim=0))
