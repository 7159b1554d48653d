"""Against the real flwr package. Its messages go to a ClientApp in this process, so nothing opens a socket."""

import numpy as np
import pytest
import torch
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import strategy as strategies
from flwr.supercore.task_identity import TaskIdentity

from examples.flower_strategy import RobustStrategy
from tests.trials import new_trial, play

NODES = [2**63 + number for number in range(5)]  # Flower's ids are 64 random bits
app = ClientApp()


@app.train()
def train(message, context):
    """Four nodes move the model by 10, and one by −1000."""
    moved = message.content["arrays"]["w"].numpy() + (-1000 if context.node_id == NODES[0] else 10)
    content = {"arrays": ArrayRecord({"w": Array(moved)}), "metrics": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(content), reply_to=message)


class InProcessGrid:
    def get_node_ids(self):
        return NODES

    def send_and_receive(self, messages, timeout=None):
        return [app(each, Context(0, each.metadata.dst_node_id, {}, RecordDict(), {})) for each in messages]


@pytest.mark.parametrize(
    ("rule", "moved"), [("krum", 30), ("mean", -576), ({"name": "centered_clipping", "radius": 1}, 0.6 + 1.2 + 1.8)]
)
def test_the_example_strategy(rule, moved, monkeypatch):
    for key in ("_run_id", "_node_id", "_task_id"):  # what Flower's runtime tells a ServerApp's process
        monkeypatch.setattr(TaskIdentity, key, 1)
    strategy = RobustStrategy(rule, f=1, fraction_evaluate=0)
    result = strategy.start(InProcessGrid(), ArrayRecord({"w": Array(np.float32([5]))}), num_rounds=3)
    assert result.arrays["w"].numpy().tolist() == pytest.approx([5 + moved])


ADAPTIVE = {"eta": 0.02, "beta_1": 0.9, "beta_2": 0.99, "tau": 0.001}
PAIRS = {
    "FedAvg": ({}, {}),
    # Flower sums the changes where we average them, which a ten times larger rate makes up for.
    "FedAvgM": ({"server_learning_rate": 0.5, "server_momentum": 0.9}, {"server_lr": 5, "server_momentum": 0.9}),
    "FedAdam": (ADAPTIVE, {"server_optimizer": {"name": "adam", "form": "flower"}, "server_lr": 0.02}),
    "FedYogi": (ADAPTIVE, {"server_optimizer": {"name": "yogi", "form": "flower"}, "server_lr": 0.02}),
    "FedMedian": ({}, {"defense": "comed", "weighting": "equal"}),
}


@pytest.mark.parametrize("name", PAIRS)
def test_the_servers_step_is_flowers(name):
    options, settings = PAIRS[name]
    unequal = {"partition": {"name": "dirichlet", "alpha": 1}, "weighting": "samples", "local_epochs": 1}
    trial = new_trial(**unequal | settings)
    sent = trial._server.parameters.numpy().copy()
    strategy = getattr(strategies, name)(initial_parameters=ndarrays_to_parameters([sent]), **options)
    for round, played in enumerate(play(trial, 4), start=1):
        models = sent - trial.settings.lr * played.received.rows.numpy()
        results = [
            (None, FitRes(Status(Code.OK, ""), ndarrays_to_parameters([model]), len(shard), {}))
            for model, shard in zip(models, trial._shards, strict=True)
        ]
        (sent,) = parameters_to_ndarrays(strategy.aggregate_fit(round, results, [])[0])
    torch.testing.assert_close(trial._server.parameters, torch.from_numpy(sent).float(), atol=2e-5, rtol=0)
