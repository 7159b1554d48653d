"""A rule as a Flower strategy. In a ServerApp, use `RobustStrategy("krum", f=2)` in place of `FedAvg()`."""

from collections.abc import Iterable
from typing import Any

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg

from fl_core import Aggregator


class RobustStrategy(FedAvg):
    """It hands the rule the clients' changes, since a rule that clips or compares signs measures from zero."""

    def __init__(self, rule: str | dict, f: int, **options: Any) -> None:
        super().__init__(**options)
        self._aggregator = Aggregator(rule, f)
        self._numbers: dict[int, int] = {}

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._sent = {name: array.numpy() for name, array in arrays.items()}
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        answered = sorted((reply for reply in replies if not reply.has_error()), key=_node)
        if not answered:
            return None, None
        models = [reply.content[self.arrayrecord_key] for reply in answered]
        changes = [{name: model[name].numpy() - sent for name, sent in self._sent.items()} for model in models]
        # A node keeps its number from round to round, for rules that remember each client.
        senders = [self._numbers.setdefault(_node(reply), len(self._numbers)) for reply in answered]
        change = self._aggregator(changes, senders=senders)
        return ArrayRecord({name: Array(sent + change[name]) for name, sent in self._sent.items()}), None


def _node(reply: Message) -> int:
    return reply.metadata.src_node_id
