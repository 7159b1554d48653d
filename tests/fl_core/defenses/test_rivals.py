"""The published defences, each against a naive version of its definition."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import MeanShift, estimate_bandwidth
from torch.nn.functional import cosine_similarity, one_hot

from fl_core import Aggregator, Defense, InputError, Updates, aggregate
from fl_core.ground.registry import resolve
from tests.trials import randn, rounds_of

SKEWED = {"attack": "sign_flip", "mu": 0.5, "public_size": 60}


def one_round(defense, **settings):
    (played,) = rounds_of(1, defense=defense, **SKEWED | settings)
    return played, played.received.rows, played.context.probe


def loss_after(probe, update):
    return probe.network.loss(probe.parameters - probe.lr * update, probe.samples)


def clip(rows, radius):
    return torch.stack([row * min(1, radius / float(row.norm())) for row in rows])


def median_norm(rows):
    return float(np.median(rows.norm(dim=1)))


def usual(values):
    values = np.array([float(value) for value in values])
    return abs(values - np.median(values)) < values.std()


def close(found, expected):
    torch.testing.assert_close(found, expected.float(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "f", "theta"),
    [({}, 1, 3), ({}, 4, 5), ({"threshold": None}, 3, 6), ({"threshold": 2, "rule": "comed"}, 3, 2)],
)
def test_rlr_negates_the_disputed_coordinates(options, f, theta):
    rows = randn(10, 100) + 0.3
    plain = aggregate(options.get("rule", "mean"), rows, f)
    signs = [1 if abs(sum(np.sign(column))) >= theta else -1 for column in rows.T.tolist()]
    close(aggregate({"name": "rlr", **options}, rows, f), plain * torch.tensor(signs))


def test_weak_dp_bounds_and_blurs_the_change_of_the_model():
    played, rows, _ = one_round({"name": "weak_dp", "radius": 0.1, "noise": 0})
    changes = clip(-0.1 * rows, 0.1)
    assert 0 < (changes != -0.1 * rows).any(dim=1).sum() < 12
    close(-0.1 * played.aggregate.vector, changes.mean(dim=0))
    noise = -0.1 * one_round({"name": "weak_dp", "radius": 0.1, "noise": 0.025})[0].aggregate.vector - changes.mean(
        dim=0
    )
    assert float(noise.std()) == pytest.approx(0.025, rel=0.1) and abs(noise.mean()) < 0.003


@pytest.mark.parametrize("clusters", ["models", "updates"])
def test_flame_keeps_the_first_majority_that_single_linkage_forms(clusters):
    played, rows, probe = one_round({"name": "flame", "noise": 0, "clusters": clusters})
    points = probe.parameters.double() - 0.1 * rows.double() if clusters == "models" else rows.double()
    tree = linkage(points.numpy(), "single", "cosine")
    labels = fcluster(tree, tree[tree[:, 3] >= 7][0, 2], "distance")
    kept = labels == np.bincount(labels).argmax()
    close(played.aggregate.vector, clip(rows, median_norm(rows))[kept].mean(dim=0))
    noise = one_round({"name": "flame", "clusters": clusters})[0].aggregate.vector - played.aggregate.vector
    assert float(noise.std()) == pytest.approx(0.001 * median_norm(rows), rel=0.1)


def test_signguard_keeps_what_passes_both_filters():
    rows = randn(20, 400) * torch.linspace(1, 2, 20)[:, None]
    rows[:, :40] = 0
    rows[0], rows[1], rows[17:] = rows[0] * 100, rows[1] / 100, rows[17:] + 1
    shares = np.array([[float((row.sign() == sign).float().mean()) for sign in (1, 0, -1)] for row in rows])
    shares /= shares.max(axis=0)
    bandwidth = estimate_bandwidth(shares, quantile=0.5)
    labels = MeanShift(bandwidth=bandwidth, bin_seeding=True, cluster_all=False).fit_predict(shares)
    kept = [index for index in range(2, 20) if labels[index] == np.bincount(labels[labels >= 0]).argmax()]
    assert len(kept) > 8 and max(kept) < 17
    close(aggregate({"name": "signguard", "window": 1}, rows, 5), clip(rows, median_norm(rows))[kept].mean(dim=0))


def test_lasa_filters_each_tensor_by_itself():
    played, rows, probe = one_round("lasa")
    clients = [probe.network.layout.split(row) for row in clip(rows, median_norm(rows))]
    for tensors in clients:
        weights = [tensor for tensor in tensors.values() if tensor.dim() > 1]
        sizes = torch.cat([tensor.abs().flatten() for tensor in weights]).sort().values
        for tensor in weights:
            tensor[tensor.abs() < sizes[round(0.3 * len(sizes))]] = 0
    for name, found in probe.network.layout.split(played.aggregate.vector).items():
        layer = torch.stack([tensors[name] for tensors in clients])
        kept = usual(each.norm() for each in layer) & usual((each > 0).sum() / (each != 0).sum() for each in layer)
        close(found, layer[kept].mean(dim=0))


def test_alignins_inspects_angles_and_signs():
    played, _, probe = one_round("mean")
    rows = (randn(12, 610) + randn(610, seed=1)) * torch.linspace(1, 2, 12)[:, None]
    majority = rows.sign().sum(dim=0).sign()
    tops = [row.abs().topk(round(0.3 * len(row))).indices for row in rows]
    agreement = [(row[top].sign() == majority[top]).float().mean() for row, top in zip(rows, tops, strict=True)]
    kept = rows[usual(cosine_similarity(-rows, probe.parameters[None])) & usual(agreement)]
    found = resolve(Defense, "alignins").apply(Updates(rows), played.context).vector
    close(found, clip(kept, median_norm(kept)).mean(dim=0))


@pytest.mark.parametrize("step", ["mean", "sum"])
def test_foolsgold_compares_each_senders_history(step):
    sums, between = {}, 0
    for played in rounds_of(4, defense={"name": "foolsgold", "step": step}, clients_per_round=8, **SKEWED):
        rows, senders = played.received.rows, played.cohort.senders
        sums |= {sender: sums.get(sender, 0) + row for sender, row in zip(senders, rows, strict=True)}
        c = np.array([[float(cosine_similarity(sums[i], sums[j], 0)) * (i != j) for j in senders] for i in senders])
        v = c.max(axis=1)
        for i, j in np.argwhere(v[:, None] < v):
            c[i, j] *= v[i] / v[j]
        a = np.clip(1 - c.max(axis=1), 0, 1)
        a = np.where(a == a.max(), 0.99, a / a.max())
        a = torch.tensor(np.clip(np.log(a / (1 - a)) + 0.5, 0, 1))
        between += int(((a > 0) & (a < 1)).sum())
        close(played.aggregate.vector, a @ rows.double() / (a.sum() if step == "mean" else 1))
    assert between


def test_foolsgold_silences_clients_that_send_the_same():
    aggregator, rows = Aggregator("foolsgold"), randn(6, 500)
    rows[4] = rows[5]
    close(aggregator(rows), rows[:4].mean(dim=0))
    assert not Aggregator("foolsgold")(rows[4:]).any()


@pytest.mark.parametrize("lr", [0.1, 2])
def test_fedgreed_stops_when_the_loss_rises(lr):
    played, rows, probe = one_round("fedgreed", lr=lr)
    rows = torch.stack(sorted(rows, key=lambda row: loss_after(probe, row)))
    losses = [loss_after(probe, rows[:count].mean(dim=0)) for count in range(1, 13)]
    count = next(count for count in range(1, 12) if losses[count] > losses[count - 1])
    close(played.aggregate.vector, rows[:count].mean(dim=0))


def test_bant_remembers_each_senders_gains():
    trust = {}
    for played in rounds_of(4, defense="bant", clients_per_round=8, **SKEWED):
        rows, senders, probe = played.received.rows, played.cohort.senders, played.context.probe
        gains = torch.tensor([max(loss_after(probe, 0) - loss_after(probe, row), 0) for row in rows])
        trust |= {i: trust.get(i, 1 / 8) / 2 + gain / gains.sum() / 2 for i, gain in zip(senders, gains, strict=True)}
        weights = torch.tensor([trust[i] for i in senders]) * (gains > 0)
        close(played.aggregate.vector, weights @ rows / weights.sum())


def test_bant_without_any_gain():
    played, _, probe = one_round("bant")
    uphill = Updates(-probe.network.gradient(probe.parameters, probe.samples) * torch.tensor([[1.0], [2.0]]))
    close(resolve(Defense, "bant").apply(uphill, played.context).vector, uphill.mean)
    assert not resolve(Defense, {"name": "bant", "without_gain": "stay"}).apply(uphill, played.context).vector.any()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": "logreg"},
        {"server_lr": 8, "server_momentum": 0.5, "weight_decay": 0.1},
        {"server_optimizer": "adam"},
    ],
    ids=str,
)
def test_autobant_is_mirror_descent_on_the_weights(settings):
    defense = {"name": "autobant", "epochs": 30, "rate": 100, "start": "uniform"}
    _, played = rounds_of(2, defense=defense, batch_size=60, **SKEWED | settings)
    rows, probe = played.received.rows, played.context.probe
    weights, tried = torch.full((12,), 1 / 12), []
    for _ in range(30):
        parameters = probe.after(weights @ rows)
        tried.append((probe.network.loss(parameters, probe.samples), weights))
        slopes = -probe.lr * rows @ probe.network.gradient(parameters, probe.samples)
        mirrored = weights * torch.exp(-100 * slopes)
        weights = 0.95 * weights + 0.05 * mirrored / mirrored.sum()
    best = min(tried, key=lambda pair: pair[0])[1]
    assert best[played.cohort.byzantine].max() < 0.5 / 12
    close(played.aggregate.vector, (best * (best >= 0.5 / 12)) @ rows)


def test_simbant_scores_sharpened_predictions():
    played, rows, probe = one_round({"name": "simbant", "temperature": 0.05}, lr=1)
    labels = one_hot(probe.samples.y, 10).float()
    outputs = [probe.network.logits(probe.parameters - row, probe.samples.x) for row in rows]
    scores = torch.stack([cosine_similarity((logits / 0.05).softmax(dim=1), labels).mean() for logits in outputs])
    close(played.aggregate.vector, (scores / 0.05).softmax(dim=0) @ rows)


@pytest.mark.parametrize(("least_share", "clients"), [(-0.5, 24), (0, 24), (-0.5, 12)])
def test_boba_averages_projections(least_share, clients):
    defense = {"name": "boba", "least_share": least_share, "per_class": 200}
    played, rows, probe = one_round(defense, clients=clients, public_size=200, mu=0.9)
    classes = [probe.samples.take(np.flatnonzero(probe.samples.y == label)) for label in range(10)]
    edges = torch.stack([probe.network.gradient(probe.parameters, samples) for samples in classes]).double()
    rows, honest, points = rows.double(), clients - 2, edges
    for _ in range(20):
        centre = points.mean(dim=0)
        axes = torch.linalg.svd(points - centre, full_matrices=False).Vh[:9]
        projections = centre + (rows - centre) @ axes.T @ axes
        points = rows[(rows - projections).norm(dim=1).argsort()[:honest]]
    edges_in, rows_in = (torch.cat([(x - centre) @ axes.T, torch.ones(len(x), 1)], dim=1) for x in (edges, rows))
    least = torch.linalg.solve(edges_in.T, rows_in.T).min(dim=0).values
    kept = least >= min(least_share, least.sort().values[2])
    close(played.aggregate.vector, projections[kept].mean(dim=0))


def test_fldetector_predicts_by_bfgs_from_each_senders_last_visit():
    defense = {"name": "fldetector", "start": 3, "window": 3}
    rounds = rounds_of(6, defense=defense, clients_per_round=8, batch_size=150, mu=0.5)
    w = [played.context.probe.parameters.double() for played in rounds]
    g = [played.aggregate.vector.double() for played in rounds]
    pairs = [(w[t] - w[t - 1], g[t] - g[t - 1]) for t in (2, 3, 4)]
    hessian = torch.eye(len(w[0])) * (pairs[-1][1] @ pairs[-1][0]) / pairs[-1][0].square().sum()
    hessian = hessian.double()
    for s, y in pairs:
        hessian = hessian - (hessian @ s).outer(hessian @ s) / (s @ hessian @ s) + y.outer(y) / (y @ s)
    sent = [dict(zip(played.cohort.senders, played.received.rows, strict=True)) for played in rounds]
    last = {client: t for t in range(5) for client in sent[t]}
    errors = [(row - sent[last[i]][i] - hessian @ (w[5] - w[last[i]])).norm() for i, row in sent[5].items()]
    found = [rounds[5].aggregate.state[f"errors/{client}"][-1] for client in sent[5]]
    close(torch.stack(found).float(), torch.stack(errors) / torch.stack(errors).mean())


def test_fldetector_drops_the_erratic_and_nobody_among_equals():
    detector = resolve(Defense, {"name": "fldetector", "start": 2, "window": 2, "rule": "mean"})
    template = one_round("mean")[0].context
    for jitter, kept in ((torch.tensor([1.0] * 9 + [9.0] * 3), 9), (torch.linspace(1, 2, 12), 12)):
        state = {}
        for round in range(1, 5):
            rows = randn(12, 610, seed=round) * jitter[:, None]
            public = replace(template.probe, parameters=randn(610, seed=10 + round))
            result = detector.apply(Updates(rows), replace(template, round=round, state=state, public=public))
            state = result.state
            close(result.vector, rows[: kept if round == 4 else 12].mean(dim=0))


@pytest.mark.parametrize("name", ["alignins", "flame", "fldetector"])
def test_those_that_read_the_model_say_so_outside_a_trial(name):
    with pytest.raises(InputError, match=f"{name} .*needs the model's parameters"):
        Aggregator(name)(randn(5, 10))
