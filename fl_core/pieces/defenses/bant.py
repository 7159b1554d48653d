"""Molodtsov et al., "Bant: Byzantine Antidote via Trial Function and Trust Scores", AAAI 2026."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.defense import Aggregate, Context
from fl_core.contracts.probe import Probe
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.material.data.batches import epoch_batches
from fl_core.material.data.samples import Samples
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import to_numpy
from fl_core.pieces.defenses.screened import Screened, no_step
from fl_core.pieces.optimizers.server_sgd import ServerSgd

_IDLE_RATE = 0.001
_STEPS, _DAMPING = 80, 0.05  # of AutoBant's mirror descent, as in its authors' scripts
_CUT, _FLOOR = 0.5, 1e-6  # in equal shares. A remembered weight of 0 could never rise again
_TEMPERATURE = 0.05  # SimBant's authors', for rounds of whole epochs. One step moves the scores far less


class _OnTrialLoss(Screened):
    """The three forms weigh clients by how their own steps fare on the public set, and need no f."""

    uses_public_data = True

    samples: int = Field(default=500, ge=1, description="public samples scored in a round, at most")

    def check_rows(self, n: int, f: int) -> None:
        """Any f will do, since it is ignored."""


@register("bant")
class Bant(_OnTrialLoss):
    """Weighs the clients whose step lowers the public loss, by a running mean of that gain (Molodtsov et al., 2026)."""

    remembers_clients = True

    rate: float = Field(default=0.5, gt=0, le=1, description="β, the share of this round's gain in a client's trust")
    without_gain: Literal["use_all", "stay"] = Field(
        default="use_all", description="where no step gains: weigh all by their trust, or make no step"
    )

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        probe, n = context.probe, updates.n
        samples = probe.at_most(self.samples, context.rng)
        # After a step of zero, so that no client is credited with the server's own momentum.
        before = probe.loss_after(torch.zeros_like(updates.row(0)), samples)
        losses = [probe.loss_after(row, samples) for row in updates.rows]
        gains = np.array([before - loss if loss < before < np.inf else 0.0 for loss in losses])
        shares, rate = (gains / gains.sum(), self.rate) if gains.any() else (np.full(n, 1 / n), _IDLE_RATE)
        trust = (1 - rate) * _recalled(context.state, "trust", updates, 1 / n) + rate * shares
        state = _remembering(context.state, "trust", updates, trust)
        if not gains.any() and self.without_gain == "stay":
            return no_step(updates, replace(context, state=state))
        weights = trust * (shares > 0) / trust[shares > 0].sum()
        return Aggregate(updates.weighted_sum(weights), weights, state, {"bant.idle_share": float(not gains.any())})


@register("autobant")
class AutoBant(_OnTrialLoss):
    """Seeks the mix of updates with the lowest public loss, by mirror descent (Molodtsov et al., 2026)."""

    epochs: Annotated[int, Field(ge=1, le=1000)] | Literal["auto"] = Field(
        default="auto", description="passes over the public samples in a round; auto makes 80 steps of a batch each"
    )
    rate: float = Field(default=1, gt=0, le=1e12, description="γ, the step size of mirror descent")
    start: Literal["previous", "uniform"] = Field(
        default="previous", description="the weights that a round begins with"
    )

    @property
    def remembers_clients(self) -> bool:  # type: ignore[override]
        return self.start == "previous"

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        probe = context.probe
        samples = probe.at_most(self.samples, context.rng)
        shares = _recalled(context.state, "weight", updates, 1)  # in equal shares, which mean the same in any cohort
        weights = best = shares / shares.sum()
        least = np.inf
        batches = self._batches(len(samples), probe.batch_size, context.rng)
        try_mix = _trial_of_mixes(updates, probe, samples, sum(map(len, batches)))
        for batch in batches:
            loss, products = try_mix(weights, batch)
            if loss < least:
                best, least = weights, loss
            descents = context.lr * products
            if not np.isfinite(descents).all():
                break
            mirrored = weights * np.exp(self.rate * (descents - descents.max()))
            weights = (1 - _DAMPING) * weights + _DAMPING * mirrored / mirrored.sum()
        best = np.where(best < _CUT / updates.n, 0, best)
        state = _remembering(context.state, "weight", updates, np.maximum(weights * shares.sum(), _FLOOR))
        return Aggregate(updates.weighted_sum(best), best / best.sum(), state if self.remembers_clients else {})

    def _batches(self, samples: int, size: int, rng: np.random.Generator) -> list[np.ndarray]:
        if self.epochs != "auto":
            return epoch_batches(np.arange(samples), size, self.epochs, rng)
        return [rng.permutation(samples)[:size] for _ in range(_STEPS)]


@register("simbant")
class SimBant(_OnTrialLoss):
    """Weighs clients by a softmax of how well their models predict the public labels (Molodtsov et al., 2026).

    No weight is ever zero, so a long enough update gets through.
    """

    needs_classes = True

    sharpening: float = Field(default=0.05, ge=1e-6, description="the temperature of a model's predictions")
    temperature: Annotated[float, Field(ge=1e-6)] | Literal["auto"] = Field(
        default="auto", description="that of the softmax over the scores; auto is a tenth of their range, at most 0.05"
    )

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        probe = context.probe
        samples = probe.at_most(self.samples, context.rng)
        scores = np.array(
            [self._score(probe.network.logits(probe.after(row), samples.x), samples.y) for row in updates.rows]
        )
        auto = np.clip(np.ptp(scores) / 10, 1e-6, _TEMPERATURE)
        weights = np.exp((scores - scores.max()) / (auto if self.temperature == "auto" else self.temperature))
        weights /= weights.sum()
        return Aggregate(updates.weighted_sum(weights), weights)

    def _score(self, logits: Tensor, labels: Tensor) -> float:
        """The mean cosine between predictions and one-hot labels. A prediction that is no number scores 0."""
        predictions = (logits / self.sharpening).softmax(dim=1)
        return float((predictions.gather(1, labels[:, None])[:, 0] / predictions.norm(dim=1)).nan_to_num_(0).mean())


def _trial_of_mixes(
    updates: Updates, probe: Probe, samples: Samples, passes: int
) -> Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]:
    """For weights and a batch of indices: the loss after their mix, and each update's inner product with its gradient.

    `passes` counts the samples in all batches to come. Where the server's step is linear in the mix, a dense network
    can do with one pass for each update and sample instead.
    """
    network, server = probe.network, probe.server

    def directly(weights: np.ndarray, indices: np.ndarray) -> tuple[float, np.ndarray]:
        batch, parameters = samples.take(indices), probe.after(updates.weighted_sum(weights))
        return network.loss(parameters, batch), to_numpy(updates.rows @ network.gradient(parameters, batch))

    if not (network.dense and server and type(server.optimizer) is ServerSgd and updates.n * len(samples) <= passes):
        return directly
    start = probe.after(torch.zeros_like(updates.row(0)))
    slope = -probe.lr * server.rates.server_lr * (1 - server.rates.momentum)
    at = network.dense.along(start.numpy(), slope, updates.rows.numpy(), samples.x.numpy(), samples.y.numpy())

    def along_the_updates(weights: np.ndarray, indices: np.ndarray) -> tuple[float, np.ndarray]:
        logits, products = at(weights, indices)
        loss = network.task.loss(torch.from_numpy(logits), torch.from_numpy(samples.y.numpy()[indices]))
        return float(loss), products.astype(float)

    return along_the_updates


def _recalled(state: State, name: str, updates: Updates, first: float) -> np.ndarray:
    return np.array([float(state.get(f"{name}/{sender}", first)) for sender in updates.senders])


def _remembering(state: State, name: str, updates: Updates, values: np.ndarray) -> State:
    keys = (f"{name}/{sender}" for sender in updates.senders)
    return {**state, **dict(zip(keys, map(torch.tensor, values), strict=True))}
