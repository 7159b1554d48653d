import numpy as np
import pytest
import torch

from fl_core.material.data.batches import BatchOrder
from fl_core.material.data.samples import Samples
from fl_core.training import clients
from tests.trials import randn


@pytest.mark.parametrize(("limit", "held"), [(80, 5), (79, 20)])
def test_moving_some_clients_samples_to_a_device_changes_no_batch(monkeypatch, limit, held):
    monkeypatch.setattr(clients, "_MOST_DEVICE_BYTES", limit)
    train, shards = Samples(randn(20, 4), torch.arange(20)), {3: np.array([17, 2, 9]), 8: np.array([9, 4, 4, 11])}
    moved, local = clients._moved_if_small(train, shards, torch.device("cpu"))
    assert len(moved) == held
    for client in shards:
        before, after = (BatchOrder(own[client], 5, 0, client).indices(2) for own in (shards, local))
        assert torch.equal(moved.take(after).x, train.take(before).x)
