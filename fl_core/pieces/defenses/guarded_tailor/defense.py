"""Weights fitted to the public gradient, a standing for each client, and a guard against triggers."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.defense import Aggregate, Context
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register
from fl_core.ground.state import State, nest, part
from fl_core.material.data.samples import Samples
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import norms, quick_gram, shrinkage, to_numpy
from fl_core.pieces.defenses.guarded_tailor.triggers import strongest_trigger
from fl_core.pieces.defenses.screened import Screened, require_a_sample_a_class

_PER_CLASS = 20
_CLASSES_NEEDED = 0.8  # their share; a fair draw of public samples may miss one or two
_MOST_WEIGHT = 1.5
_MEMORY, _GRUDGE = 0.95, 0.99
_STEEPNESS, _BLAME_COST = 4, 60
_INNOCENT = 0.04  # the blame that an honest client with a hard class can reach
_UNLEARNED_SHARE = 0.3  # of a trigger's excess effect, in one round


@register("guarded_tailor")
class GuardedTailor(Screened):
    """Weighs clipped updates so that their sum matches the public gradient, and unlearns triggers (ours).

    Up to f clients whose weights stay low are muted, and so are those that keep strengthening a trigger. It needs
    every class in the public set.
    """

    needs_classes = True
    uses_public_data = True
    remembers_clients = True
    weighting = "Every update counts equally in the fit, and the result is scaled by the samples."

    ridge: float = Field(default=1, gt=0, description="how firmly the weights are held to equal ones")
    cap: float | None = Field(
        default=3, gt=0, description="the most that an update may move a hidden unit, in (f + 1)-th largest moves"
    )
    tolerance: float | None = Field(
        default=2, gt=0, description="the effect on the logits above which a trigger is unlearned; none for no guard"
    )

    def check_rows(self, n: int, f: int) -> None:
        self.require(n > f, "n > f", n, f)

    def check_public(self, samples: Samples, classes: int) -> None:
        require_a_sample_a_class(self.name, samples, classes)
        if (held := len(samples.y.unique())) < _CLASSES_NEEDED * classes:
            raise Infeasible(
                f"{self.name} mutes the clients of a class that the public set lacks, and that holds only {held} of "
                f"{classes} classes: raise public_size, or widen public_classes"
            )
        if (self.cap or self.tolerance) and not samples.x.is_floating_point():
            raise Infeasible(
                f"{self.name} cannot search token ids for triggers, nor cap their embeddings, so it would not guard "
                "against backdoors: to run it without that guard, give it tolerance: none and cap: none"
            )

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        probe, f = context.probe, context.f
        samples = _balanced(probe.samples, context.rng)
        guide = probe.update_on(samples, context.rng).nan_to_num(0, 0, 0)
        if self.cap:
            updates = _capped(updates, guide, f, self.cap)
        # No attacker can raise the first length. A hostile majority could lower it, but not the second.
        radius = max(float(np.sort(updates.norms)[-f - 1]), float(norms(guide[None])[0]), 1e-12)
        clipping = shrinkage(updates.norms, radius)
        memory = _Memory(context.state, updates.senders)

        weights = self._fitted(updates.rows, clipping / radius, guide / radius)
        standing = memory.blend("standing", weights, 1.0)
        weights = weights * np.minimum(standing / max(np.sort(standing)[f], 1e-12), 1) ** _STEEPNESS

        searching: State = part("triggers", context.state)
        unlearning, metrics = torch.zeros_like(guide), {}
        if self.tolerance:
            trigger, searching = strongest_trigger(probe, samples, searching, context.rng)
            strengthening = memory.blend("strengthening", -updates.cosines(trigger.gradient), 0.0)
            blame = memory.keep("blame", np.maximum(_GRUDGE * memory.read("blame", 0.0), strengthening))
            excess = np.maximum(blame - max(np.sort(blame)[-f - 1], _INNOCENT), 0)
            weights = weights * np.exp(-_BLAME_COST * excess)
            steepness = max(float(norms(trigger.gradient[None])[0]), 1e-12)
            length = _UNLEARNED_SHARE * max(trigger.effect - self.tolerance, 0) / (probe.lr * steepness)
            unlearning = trigger.gradient * (min(length, radius) / steepness)
            metrics["guarded_tailor.trigger_effect"] = trigger.effect

        weights = weights * updates.weights
        vector = updates.rows.new_tensor(weights * clipping) @ updates.rows + unlearning
        shares = weights / weights.sum() if weights.any() else weights
        return Aggregate(vector, shares, memory.state | nest("triggers", searching), metrics)

    def _fitted(self, rows: Tensor, scales: np.ndarray, guide: Tensor) -> np.ndarray:
        """The w within its bounds that minimises ‖Σ wᵢuᵢ − n·guide‖² + ridge·‖w − 1‖², for scaled rows u."""
        from scipy.optimize import lsq_linear  # slow to import

        n = len(rows)
        values, axes = np.linalg.eigh(quick_gram(rows) * np.outer(scales, scales))
        roots = np.sqrt(values.clip(0) + self.ridge)
        wanted = axes.T @ (n * scales * to_numpy(rows @ guide) + self.ridge) / roots
        return lsq_linear(roots[:, None] * axes.T, wanted, (0, _MOST_WEIGHT), method="bvls").x.clip(0)


class _Memory:
    """Numbers kept for each client, of which a round reads and writes its senders'."""

    def __init__(self, state: State, senders: np.ndarray) -> None:
        self.state, self._senders = dict(state), senders

    def read(self, name: str, first: float) -> np.ndarray:
        known = self.state[name].cpu().numpy() if name in self.state else np.zeros(0)
        missing = max(int(self._senders.max()) + 1, len(self._senders)) - len(known)
        self.state[name] = torch.from_numpy(np.pad(known, (0, max(missing, 0)), constant_values=first))
        return self.state[name].numpy()[self._senders]

    def keep(self, name: str, values: np.ndarray) -> np.ndarray:
        """After `read`, which has made a copy."""
        self.state[name].numpy()[self._senders] = values
        return values

    def blend(self, name: str, values: np.ndarray, first: float) -> np.ndarray:
        return self.keep(name, _MEMORY * self.read(name, first) + (1 - _MEMORY) * values)


def _capped(updates: Updates, guide: Tensor, f: int, cap: float) -> Updates:
    """Where no honest client moves a hidden unit's weights, as when it never fires, attackers cannot move them either.

    A unit's weights are a row of a matrix, or a column of the last one, whose rows belong to the classes.
    """
    rows, layout = updates.rows.clone(), updates.layout
    matrices = [segment for segment in layout if len(segment.shape) > 1]
    for segment in matrices if len(matrices) > 1 else ():
        sent, public = (each[:, segment.slice].unflatten(1, (segment.shape[0], -1)) for each in (rows, guide[None]))
        lengths, least = (each.norm(dim=1 if segment is matrices[-1] else 2, keepdim=True) for each in (sent, public))
        limit = cap * torch.maximum(lengths.kthvalue(updates.n - f, dim=0).values, least)
        sent *= torch.where(lengths > limit, limit / lengths, 1)
    return updates.with_rows(rows)


def _balanced(samples: Samples, rng: np.random.Generator) -> Samples:
    """Equally many of each class, with repeats of the rare ones."""
    labels = samples.y.cpu().numpy()
    classes, counts = np.unique(labels, return_counts=True)
    size = min(counts.max(), _PER_CLASS)
    drawn = [np.resize(rng.permutation(np.flatnonzero(labels == label)), size) for label in classes]
    return samples.take(np.concatenate(drawn))
