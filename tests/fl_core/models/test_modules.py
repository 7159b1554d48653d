"""Modules as people write them. Each trains as it does in a plain PyTorch loop, or is refused with the cause."""

import random
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

from fl_core import Attack, Dataset, DataSource, InputError, Model, Partition, Samples, Settings, run_trial
from fl_core.training.setup import build_network
from tests.trials import SMALL, new_trial, play, randn, result_of, rows_of

pytestmark = pytest.mark.filterwarnings("ignore")

POINTS, IDS = randn(40, 6), torch.randint(9, (40, 6), generator=torch.Generator().manual_seed(0))
Y, SHARDS, LR = (POINTS[:, 0] > 0).long(), [np.arange(15), np.arange(15, 30)], 0.2


class Net(nn.Module):
    """Three layers and any `parts`, which `run(net, x)` puts together."""

    def __init__(self, run, buffers=(), **parts):
        super().__init__()
        self.first, self.block, self.head, self.run = nn.Linear(6, 4), block(), nn.Linear(4, 2), run
        for name, part in parts.items():
            self.register_buffer(name, part, name not in ("graph", "ones")) if name in buffers else setattr(
                self, name, part
            )

    def forward(self, x):
        return self.run(self, x)

    def features(self, x):
        return self.block(self.first(x))

    def logits(self, x):
        return self.head(self.features(x))


def block():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh())


def stack(*middle, end=()):
    return nn.Sequential(nn.Flatten(), nn.Linear(6, 4), *middle, nn.Linear(4, 2), *end)


def embedded(embedding):
    return Net(lambda net, x: net.logits(net.words(x).reshape(len(x), -1, 6).mean(1)), words=embedding)


def then(module, change):
    change(module)
    return module


def checkpointed(reentrant):
    return Net(lambda net, x: net.head(checkpoint(net.block, net.first(x), use_reentrant=reentrant)))


def in_segments(reentrant):
    return Net(lambda net, x: checkpoint_sequential([net.first, net.block, net.head], 3, x, use_reentrant=reentrant))


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x, layer):
        context.layer = layer
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return -gradient * context.layer.weight.norm(), None


def constrained(net, x):
    net.head.weight.data = torch.renorm(net.head.weight.data, 2, 0, 0.5)
    return net.logits(x)


def warming_up(net, x):
    net.steps += net.training
    return net.logits(x) * (1 + (net.steps > 2))


def centred(net, x):
    features = net.features(x)
    if net.training:
        net.centre = 0.9 * net.centre + 0.1 * features.detach().mean(0)
    return net.head(features - net.centre)


def with_teacher(net, x):
    if net.training:
        net.teacher.weight.data.lerp_(net.head.weight.data, 0.5)
    return net.logits(x) + net.teacher(net.features(x))


def remembering_features(net, x):
    net.latest = net.features(x)
    return net.head(net.latest)


def recurrent(kind, keep=None):
    def run(net, x):
        outputs, hidden = net.cell(x[..., None], net.hidden)
        net.hidden = keep and keep(hidden)
        return net.head(outputs[:, -1])

    return Net(run, cell=kind(1, 4, batch_first=True), hidden=None)


def counting(net, x):
    net.calls += 1
    return net.logits(x) * min(net.calls // 100 + 1, 2)


def tracking_in_a_plain_tensor(net, x):
    if net.training:
        net.centre = x.mean(0)
    return net.logits(x - net.centre)


def lazy():
    return nn.Sequential(nn.LazyLinear(4, bias=False), nn.LazyBatchNorm1d(), nn.Linear(4, 2))


def auxiliary(net, x):
    return nn.functional.linear(net.first(x), net.extra.weight)


# What it takes, and the corrections that give its runs new ids.
TRAINED = {
    "plain": (lambda: stack(nn.Tanh()), ""),
    "checkpoint": (partial(checkpointed, False), "own_parameters"),
    "reentrant checkpoint": (partial(checkpointed, True), "own_parameters"),
    "checkpoint_sequential": (partial(in_segments, False), "own_parameters"),
    "reentrant checkpoint_sequential": (partial(in_segments, True), "checkpoint own_parameters"),
    "log_softmax": (lambda: stack(end=[nn.LogSoftmax(1)]), ""),
    "one logit": (lambda: nn.Sequential(nn.Flatten(), nn.Linear(6, 1)), ""),
    "one squeezed logit": (lambda: Net(lambda net, x: net.logits(x)[:, :1].squeeze()), ""),
    "tied": (lambda: stack(*[block()] * 2), ""),
    "frozen": (lambda: then(stack(nn.ReLU()), lambda module: module[1].requires_grad_(False)), ""),
    "unused": (lambda: Net(Net.logits, spare=nn.Linear(3, 3)), ""),
    "lazy": (lazy, ""),
    "in eval mode": (lambda: stack(nn.BatchNorm1d(4)).eval(), ""),
    "cumulative BatchNorm": (lambda: stack(nn.BatchNorm1d(4, momentum=None)), "changing_tensors"),
    "weight_norm": (lambda: stack(parametrizations.weight_norm(nn.Linear(4, 4))), ""),
    "old weight_norm": (lambda: stack(nn.utils.weight_norm(nn.Linear(4, 4))), ""),
    "spectral_norm": (lambda: stack(parametrizations.spectral_norm(nn.Linear(4, 4), n_power_iterations=1)), ""),
    "old spectral_norm": (lambda: stack(nn.utils.spectral_norm(nn.Linear(4, 4))), ""),
    "orthogonal": (lambda: stack(parametrizations.orthogonal(nn.Linear(4, 4))), ""),
    "pruned": (lambda: stack(prune.l1_unstructured(nn.Linear(4, 4), "weight", 0.5)), ""),
    "constrained in its pass": (lambda: Net(constrained), "changing_tensors"),
    "overwrites its input": (lambda: Net(lambda net, x: net.logits(x.mul_(2))), "overwritten_inputs"),
    "ids: sparse": (lambda: embedded(nn.Embedding(9, 6, sparse=True)), ""),
    "ids: max_norm": (lambda: embedded(nn.Embedding(9, 6, max_norm=1, padding_idx=0)), "changing_tensors"),
    "ids: bag": (lambda: embedded(nn.EmbeddingBag(9, 6, sparse=True)), ""),
    "LSTM": (partial(recurrent, nn.LSTM), ""),
    "counter in a buffer": (lambda: Net(warming_up, ["steps"], steps=torch.tensor(0)), "changing_tensors"),
    "replaced buffer": (lambda: Net(centred, ["centre"], centre=torch.zeros(4)), ""),
    "constant buffers": (
        lambda: Net(
            lambda net, x: net.logits((net.graph @ x.T).T + net.ones[0]),
            ["graph", "ones"],
            graph=torch.eye(6).to_sparse(),
            ones=torch.ones(6).expand(2, 6),
        ),
        "",
    ),
    "teacher": (lambda: Net(with_teacher, teacher=nn.Linear(4, 2).requires_grad_(False)), "changing_tensors"),
    "stores its features": (lambda: Net(remembering_features), ""),
    "own backward": (lambda: Net(lambda net, x: net.head(Reversed.apply(net.features(x), net.head))), "own_parameters"),
    "gradient hook": (
        lambda: then(stack(nn.ReLU()), lambda m: m[1].weight.register_hook(torch.sign)),
        "own_parameters",
    ),
    "forward hook": (lambda: then(stack(nn.ReLU()), lambda m: m[1].register_forward_hook(lambda *a: 2 * a[2])), ""),
    "double": (lambda: stack(nn.ReLU()).double(), "precision"),
    "half": (lambda: stack(nn.ReLU()).bfloat16(), "precision"),
    "scripted": (lambda: torch.jit.script(stack(nn.BatchNorm1d(4), nn.Tanh())), "own_parameters"),
    "DataParallel": (lambda: nn.DataParallel(stack(nn.Tanh())), "own_parameters"),
    "compiled": (lambda: torch.compile(stack(nn.Tanh()), backend="eager"), ""),
}
RETURNED = {
    "tuple": lambda net, x: (net.logits(x), x),
    "second": lambda net, x: (x, net.logits(x)),
    "mapping": lambda net, x: {"features": x[:, :2], "logits": net.logits(x)},
    "object": lambda net, x: SimpleNamespace(logits=net.logits(x)),
    "with probabilities": lambda net, x: (net.logits(x), net.logits(x).softmax(1)),
    "with an auxiliary head": lambda net, x: (net.logits(x), auxiliary(net, x)) if net.training else net.logits(x),
}
REFUSED = {
    "softmax": (lambda: stack(end=[nn.Softmax(1)]), "probabilities in training, as a softmax"),
    "sigmoid": (lambda: Net(lambda net, x: 1 / (1 + (-net.logits(x)[:, 0]).exp())), "or a sigmoid"),
    "softmax in eval mode": (
        lambda: Net(lambda net, x: net.logits(x) if net.training else net.logits(x).softmax(1)),
        "probabilities in evaluation",
    ),
    "counter": (lambda: Net(counting, calls=0), r"keeps state outside its buffers \(in calls\)"),
    "history": (lambda: Net(lambda net, x: net.logits(net.seen.append(1) or x), seen=[]), r"\(in seen\)"),
    "plain tensor": (lambda: Net(tracking_in_a_plain_tensor, centre=0), "state"),
    "hidden state": (partial(recurrent, nn.GRU, torch.detach), "hidden"),
    "own generator": (lambda: Net(lambda net, x: net.logits(x) * np.random.default_rng().random()), "cannot be seeded"),
    "detached": (lambda: Net(lambda net, x: net.logits(x).detach()), "no gradient can pass"),
    "overwrites what backward needs": (
        lambda: Net(lambda net, x: net.head(net.features(x).relu_())),
        "inplace operation",
    ),
    "features first": (lambda: Net(lambda net, x: (net.first(x)[:, :2], net.logits(x))), "not its final answer"),
    "auxiliary head first": (
        lambda: Net(lambda net, x: (auxiliary(net, x), net.logits(x))[not net.training :], extra=nn.Linear(4, 2)),
        "not its final answer",
    ),
    "ids: reentrant checkpoint": (
        lambda: Net(lambda net, x: net.logits(checkpoint(net.bag, x, use_reentrant=True)), bag=nn.EmbeddingBag(9, 6)),
        "bag.weight no gradient: give its checkpoint use_reentrant=False",
    ),
    "shared memory": (
        lambda: then(Net(Net.logits), lambda net: setattr(net, "twin", nn.Parameter(net.head.weight.T))),
        "in the same memory",
    ),
    "too few logits": (lambda: nn.Linear(6, 3), r"logits of shape \(2, 3\)"),
    "another input": (lambda: nn.Linear(5, 2), "cannot take samples"),
}
DRAWS = {"numpy": np.random.rand, "python": random.random, "torch": partial(torch.rand, 1)}
MAKERS = {name: maker for name, (maker, _) in (TRAINED | REFUSED).items()}
MAKERS |= {name: partial(lambda run: Net(run, extra=nn.Linear(4, 2)), run) for name, run in RETURNED.items()}
MAKERS["bare logits"] = lambda: Net(Net.logits, extra=nn.Linear(4, 2))


class Own(Model):
    form: str

    def build(self, shape, classes):
        torch.manual_seed(0)
        return MAKERS[self.form]()


class Rows(DataSource):
    ids: bool
    tokens: bool

    def load(self, files):
        x = (IDS if self.ids else POINTS).numpy().copy()
        return Dataset(x[:30], Y[:30].numpy(), x[30:], Y[30:].numpy(), tokens=self.tokens)


class Halves(Partition):
    def split(self, training, rng):
        return SHARDS


Own.name, Rows.name, Halves.name = "own", "rows", "halves"


def settings_of(form, **changes):
    ids = form.startswith("ids")
    settings = {"dataset": Rows(ids=ids, tokens=ids), "model": Own(form=form), "partition": Halves(), "lr": LR}
    return settings | {"clients": 2, "byzantine": 0, "batch_size": 15, "local_epochs": 2, "rounds": 3} | changes


def loss_of(module, x, y):
    if x.is_floating_point():
        x = x.to(next(module.parameters()).dtype).requires_grad_()  # which a reentrant checkpoint needs
    outputs = module(x.clone()).float().reshape(len(x), -1)
    return (
        cross_entropy(outputs, y) if outputs.shape[1] > 1 else binary_cross_entropy_with_logits(outputs[:, 0], 1.0 * y)
    )


def plain_loop(form):
    """FedAvg over state dicts. Returns the test loss."""
    module, x = Own(form=form).build((6,), 2), IDS if form.startswith("ids") else POINTS
    loss_of(module.eval(), x[[0, 29]].clone(), Y[:2])
    shared = {name: value.clone() for name, value in module.state_dict().items()}
    for _ in range(3):
        trained = []
        for shard in SHARDS:
            module.load_state_dict(shared)
            optimizer = torch.optim.SGD(module.train().parameters(), LR)
            for _ in range(2):
                optimizer.zero_grad()
                loss_of(module, x[shard], Y[shard]).backward()
                optimizer.step()
            trained.append({name: value.clone() for name, value in module.state_dict().items()})
        shared = {name: (trained[0][name] + trained[1][name]) / 2 for name in shared}
    module.load_state_dict(shared)
    return loss_of(module.eval(), x[30:].clone(), Y[30:]).item()


@pytest.mark.parametrize(
    "form", [pytest.param(each, marks=[pytest.mark.long] * (each == "compiled")) for each in TRAINED]
)
def test_it_trains_as_in_a_plain_loop(form):
    result, x = run_trial(settings_of(form)), IDS if form.startswith("ids") else POINTS
    expected = pytest.approx(plain_loop(form), rel=1e-2 if form == "half" else 1e-5)
    assert result.rounds[-1]["test_loss"] == expected
    assert loss_of(result.model(), x[30:].clone(), Y[30:]).item() == expected


def test_only_what_is_now_computed_differently_has_corrections():
    def corrections(form):
        settings = Settings.parse(settings_of(form))
        return " ".join(sorted(build_network(settings, settings.dataset.load(None), torch.device("cpu")).corrections))

    forms = TRAINED.keys() - {"compiled"}
    assert {form: corrections(form) for form in forms} == {form: TRAINED[form][1] for form in forms}


@pytest.mark.parametrize("form", REFUSED)
def test_what_cannot_give_a_right_result_is_refused_with_the_cause(form):
    with pytest.raises(InputError, match=REFUSED[form][1]):
        run_trial(settings_of(form))


@pytest.mark.parametrize("form", RETURNED)
def test_the_logits_are_found_among_the_outputs(form):
    assert run_trial(settings_of(form)).rounds == run_trial(settings_of("bare logits")).rounds


def test_whole_numbers_reach_an_embedding():
    as_numbers = settings_of("ids: sparse", dataset=Rows(ids=True, tokens=False))
    assert run_trial(as_numbers).rounds == run_trial(settings_of("ids: sparse")).rounds


@pytest.mark.parametrize("form", ["reentrant checkpoint", "LSTM", "constrained in its pass"])
def test_a_defence_gets_the_gradients_of_the_loss(form):
    settings = Settings.parse(settings_of(form))
    network = build_network(settings, settings.dataset.load(None), torch.device("cpu"))
    parameters, samples = 1.5 * network.initial, Samples(POINTS, Y)
    module, x = network.module_at(parameters), POINTS.clone().requires_grad_()
    cross_entropy(module(x), Y).backward()
    plain = [(torch.zeros_like(each) if each.grad is None else each.grad).flatten() for each in module.parameters()]
    torch.testing.assert_close(network.input_gradient(parameters, samples), x.grad)
    torch.testing.assert_close(network.gradient(parameters, samples), torch.cat(plain))


def test_a_buffer_that_changes_only_later_ends_the_run(monkeypatch):
    def run(net, x):
        net.large += len(x) > 5
        return net.logits(x)

    monkeypatch.setitem(MAKERS, "late", lambda: Net(run, ["large"], large=torch.zeros(1)))
    with pytest.raises(InputError, match="changed its buffer large"):
        run_trial(settings_of("late"))


@pytest.mark.parametrize("source", DRAWS)
def test_whatever_a_module_draws_follows_the_seed(source, monkeypatch):
    def rows(elsewhere):
        for seed_globally in (torch.manual_seed, np.random.seed, random.seed):
            seed_globally(elsewhere)
        return rows_of(run_trial(settings_of("drawing")))

    monkeypatch.setitem(MAKERS, "drawing", lambda: Net(lambda net, x: net.logits(x) * DRAWS[source]()))
    assert rows(1) == rows(2)


class Normalised(Model):
    def build(self, shape, classes):
        return nn.Sequential(nn.Flatten(), nn.LazyLinear(4), nn.LazyBatchNorm1d(), nn.Linear(4, classes))


class OnStatistics(Attack):
    """An honest update, but for the running statistics."""

    value: float

    def craft(self, view):
        row = view.honest.mean.clone()
        row[view.honest.layout.trainable_size :] = self.value
        return row


Normalised.name, OnStatistics.name = "normalised", "on_statistics"


def test_running_statistics_pass_through_the_defence():
    trial = new_trial(model=Normalised(), defense="krum", attack=OnStatistics(value=1e6))
    before = trial.model_builder()[2]
    (played,) = play(trial, 1)
    after, chosen = trial.model_builder()[2], played.received.layout.split(played.aggregate.vector)
    assert not played.aggregate.weights[played.cohort.byzantine].any()
    for name in ("running_mean", "running_var"):
        assert chosen[f"2.{name}"].any()
        torch.testing.assert_close(getattr(after, name), getattr(before, name) - 0.1 * chosen[f"2.{name}"])


def test_a_variance_stays_positive_under_the_mean():
    result = run_trial(SMALL | {"model": Normalised(), "attack": OnStatistics(value=100), "rounds": 1})
    assert result.status == "completed" and 0 < result.model()[2].running_var.min() < 1e-6


def test_a_batch_of_one_sample_is_normalised_too():
    assert result_of(model=Normalised(), batch_size=1).status == "completed"
