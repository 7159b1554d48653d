import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fl_core.material.models import dense
from fl_core.material.models.base import weight_shapes
from fl_core.material.models.mlp import Mlp
from tests.trials import randn

X, Y, LR = randn(300, 3, 7), torch.arange(300) % 4, 0.05
HIDDEN = [(), (70,), (33, 1, 5)]
SIZES = [[1], [50], [10] * 5, [1] * 9, [10] * 15 + [3], [100, 100, 1]]


def updates(module, batches, y=Y):
    parameters = parameters_to_vector(module.parameters()).detach().numpy()
    rows = np.full((len(batches[0]), len(parameters)), np.nan, np.float32)
    dense.Dense(weight_shapes(module)).write_updates(parameters, LR, X.numpy(), y.numpy(), batches, rows)
    return rows


def case(hidden, sizes, clients, outputs=4):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    return Mlp(hidden=hidden).build((3, 7), outputs), [rng.integers(300, size=(clients, size)) for size in sizes]


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("hidden", HIDDEN, ids=str)
def test_local_steps_equal_a_plain_torch_loop(hidden, sizes):
    module, batches = case(hidden, sizes, 2)
    found, expected = updates(module, batches)[1], 0
    optimizer = torch.optim.SGD(module.parameters(), LR)
    for batch in batches:
        optimizer.zero_grad()
        cross_entropy(module(X[batch[1]]), Y[batch[1]]).backward()
        expected += parameters_to_vector(parameter.grad for parameter in module.parameters())
        optimizer.step()
    torch.testing.assert_close(torch.from_numpy(found), expected)


@pytest.mark.parametrize("sizes", [[50], [10] * 5], ids=str)
def test_local_steps_on_quantities_equal_a_plain_torch_loop(sizes):
    module, batches = case((70,), sizes, 2, outputs=1)
    start = parameters_to_vector(module.parameters()).detach()
    found, optimizer = updates(module, batches, 0.5 * Y)[1], torch.optim.SGD(module.parameters(), LR)
    for batch in batches:
        optimizer.zero_grad()
        mse_loss(module(X[batch[1]])[:, 0], 0.5 * Y[batch[1]]).backward()
        optimizer.step()
    torch.testing.assert_close(start - LR * torch.from_numpy(found), parameters_to_vector(module.parameters()))


@pytest.mark.parametrize(("at_once", "hidden"), [(3000, (70,)), (10**6, ()), (10**6, (33, 1, 5))], ids=str)
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_no_bit_depends_on_which_clients_step_together(monkeypatch, hidden, sizes, at_once):
    monkeypatch.setattr(dense, "_VALUES_AT_ONCE", at_once)
    module, batches = case(hidden, sizes, 7)
    alone = [updates(module, [batch[[client]] for batch in batches])[0] for client in range(7)]
    assert np.array_equal(updates(module, batches), alone)


@pytest.mark.parametrize("hidden", HIDDEN, ids=str)
@pytest.mark.parametrize(("outputs", "y", "loss"), [(4, Y, cross_entropy), (1, 0.5 * Y[:, None], mse_loss)])
def test_a_mix_of_rows_is_tried_as_its_own_model_would_be(hidden, outputs, y, loss):
    module, ((batch,),) = case(hidden, [40], 1, outputs)
    start = parameters_to_vector(module.parameters()).detach()
    rows, weights = randn(3, len(start)), np.array([0.2, 0, 0.8])
    at = dense.Dense(weight_shapes(module)).along(start.numpy(), -LR, rows.numpy(), X.numpy(), y.flatten().numpy())
    logits, products = map(torch.from_numpy, at(weights, batch))
    vector_to_parameters(start - LR * torch.tensor(weights).float() @ rows, module.parameters())
    torch.testing.assert_close(logits, module(X[batch]).detach())
    loss(module(X[batch]), y[batch]).backward()
    torch.testing.assert_close(products, rows @ parameters_to_vector(each.grad for each in module.parameters()))
