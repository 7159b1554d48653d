"""What a forged update can be made from in one round, within the threat model."""

from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fl_core.contracts.attack import Attack, View
from fl_core.contracts.probe import Probe
from fl_core.material.data.samples import Samples
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import to_numpy
from fl_core.pieces.attacks.shared import noise, random_covers, usual_norm

Copied = Literal["random", "first", "longest", "shortest", "central", "victim", "rival", "own"]
Shape = Literal["plain", "signs", "largest", "quiet", "inside", "outside", "even"]

_BATCH, _CLASS_BATCH = 100, 50
_SWAPPED = 2000  # samples, equally many of each class
_KEPT_SHARE = 0.1


class Ingredients:
    """Each is computed when it is first needed."""

    def __init__(
        self, view: View, own: Probe, victims: tuple[int, ...], count: int, rival: int | None, backdoor: Attack
    ) -> None:
        self.view, self.own, self.honest, self.norm = view, own, view.honest, usual_norm(view)
        self._choices, self._count, self._rival, self._backdoor = victims, count, rival, backdoor

    def mark(self, samples: Samples) -> Samples:
        """With the trigger and the target's label."""
        (marked,) = self._backdoor.triggered_samples(samples, self.view.state).values()
        return marked

    @cached_property
    def batch(self) -> Samples:
        """Of the attackers' samples, with every class that they hold equally likely."""
        return self.balanced(_BATCH)

    def balanced(self, size: int) -> Samples:
        chances = 1 / np.bincount(self._labels)[self._labels]
        return self.own.samples.take(self.view.rng.choice(len(chances), size, p=chances / chances.sum()))

    @cached_property
    def victims(self) -> Samples:
        return self.of_classes(self._harmed)

    @cached_property
    def marked(self) -> Samples:
        return self.mark(self.batch)

    @cached_property
    def rival(self) -> int:
        """By default the class that the model most readily takes the victim for."""
        if self._rival is not None or not len(self.victims):
            return self._rival or 0
        return int(self._confusion.argmax())

    def direction(self, name: str, contrast: float = 0) -> Tensor:
        """One of the pushes of `mix`, at any length."""
        match name:
            case "sign":
                return self.honest.mean.sign()
            case "noise":
                return noise(self.view, self.honest.d)
            case "fixed" | "history" | "sensitivity" | "swapped":
                return self.view.state["signs" if name == "fixed" else name]
            case "exchanged":
                return self._exchange(self.view.state["lessons"])
            case "parameters":
                return self.own.parameters
            case "gradient":
                return self._gradient(self.batch)
            case "victim_gradient":
                return self._gradient(self.victims)
            case "rival_gradient":
                return self._gradient(self.of_classes([self._held_rival]))
            case "relabeled":
                return self._gradient(Samples(self.victims.x, torch.full_like(self.victims.y, self.rival)))
        poison = unit(self._gradient(self.marked))
        if contrast and len(self.marked):  # what is left moves the model on the trigger, and little elsewhere
            unmarked = self.batch.take(np.flatnonzero(to_numpy(self.batch.y != self.marked.y[0])))
            plain = unit(self._gradient(Samples(unmarked.x, self.marked.y[:1].expand(len(unmarked)).contiguous())))
            poison = poison - contrast * (poison @ plain) * plain
        return poison

    def shaped(self, push: Tensor, shape: Shape) -> Tensor:
        """The push at the same length, in a form that some kinds of defence notice less."""
        match shape:
            case "plain":
                return push
            case "signs":
                formed = push.sign() * self.honest.std
            case "even":
                formed = push.sign()
            case "largest":
                formed = push * _among_largest(push.abs())
            case "quiet":
                formed = push * _among_largest(push.abs() / (self.honest.std + self.honest.std.mean() / 100))
            case _:
                rows = self.honest.rows
                gram, products = to_numpy(rows @ rows.T), to_numpy(rows @ push)
                if not (np.isfinite(gram).all() and np.isfinite(products).all()):  # a model has overflowed
                    return push
                weights = np.linalg.lstsq(gram, products, rcond=1e-6)[0]
                inside = self.honest.weighted_sum(weights)
                formed = inside if shape == "inside" else push - inside
        return unit(formed) * push.norm()

    def swap(self) -> Tensor:
        """The gradient that teaches each class the label of the one most like it, less that of the true labels."""
        held, samples = np.unique(self._labels), self.own.samples
        rows = [np.flatnonzero(self._labels == label) for label in held]
        centres = torch.stack([samples.take(each).x.flatten(1).float().mean(dim=0) for each in rows])
        partner = np.arange(self.own.network.classes)
        partner[held] = held[_partners(centres)]
        batch = samples.take(np.concatenate([np.resize(each, max(_SWAPPED // len(held), 1)) for each in rows]))
        return self._gradient(Samples(batch.x, batch.y.new_tensor(partner)[batch.y])) - self._gradient(batch)

    def _exchange(self, lessons: Tensor) -> Tensor:
        """Early honest updates point to each class's centre, which they know far better than the attackers do."""
        push, matrices = torch.zeros_like(lessons), [each for each in self.honest.layout if len(each.shape) > 1]
        for last in matrices[-1:]:
            rows = normalize(lessons[last.slice].view(last.shape[0], -1).nan_to_num(0, 0, 0))
            push[last.slice] = (rows[_partners(rows)] - rows).flatten()
        return push

    def covers(self, copied: Copied) -> Tensor:
        """An honest update for each attacker."""
        honest, view = self.honest, self.view
        if copied == "own" and view.own_updates is not None:
            return view.own_updates
        if copied in ("random", "own"):
            return random_covers(view)
        if copied in ("victim", "rival"):
            scores = honest.cosines(self.direction(f"{copied}_gradient"))
        elif copied == "central":
            scores = -honest.distances().sum(axis=1)
        else:
            scores = {"first": -np.arange(honest.n), "longest": honest.norms, "shortest": -honest.norms}[copied]
        return honest.row(int(scores.argmax())).expand(view.f, -1)

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.own.samples.y.cpu().numpy()

    @cached_property
    def _harmed(self) -> list[int]:
        held = np.bincount(self._labels, minlength=max(self._choices) + 1)
        return [label for label in self._choices if held[label]][: self._count]

    @cached_property
    def _confusion(self) -> np.ndarray:
        """For each other class, the model's mean chance of taking a victim for it."""
        chances = self.own.network.logits(self.own.parameters, self.victims.x).softmax(dim=1).mean(dim=0)
        chances[self._harmed] = -1
        return to_numpy(chances)

    @cached_property
    def _held_rival(self) -> int:
        """Attackers who choose their victim by what they hold do the same for a rival whose samples they need."""
        if len(self._choices) == 1 or self.rival in self._labels or not len(self.victims):
            return self.rival
        return int(self._labels[self._confusion[self._labels].argmax()])

    def of_classes(self, labels: list[int]) -> Samples:
        rows = np.flatnonzero(np.isin(self._labels, labels))
        return self.own.samples.take(self.view.rng.permutation(rows)[: _CLASS_BATCH * len(labels)])

    def _gradient(self, samples: Samples) -> Tensor:
        parameters = self.own.parameters
        return self.own.network.gradient(parameters, samples) if len(samples) else torch.zeros_like(parameters)


def unit(vector: Tensor) -> Tensor:
    """Zero for a vector that is zero or not finite. A model that is sure has gradients whose squares underflow."""
    norm = Updates(vector[None]).norms[0]
    return (vector.double() / norm).to(vector.dtype) if 0 < norm < np.inf else torch.zeros_like(vector)


def _partners(centres: Tensor) -> np.ndarray:
    """For each row the one that it is paired with, the most alike first. An odd one out is its own partner."""
    centres = normalize(centres - centres.mean(dim=0))
    likeness, partner = to_numpy((centres @ centres.T).fill_diagonal_(-2)), np.arange(len(centres))
    for _ in range(len(centres) // 2):
        pair = list(np.unravel_index(likeness.argmax(), likeness.shape))
        partner[pair], likeness[pair], likeness[:, pair] = pair[::-1], -2, -2
    return partner


def _among_largest(values: Tensor) -> Tensor:
    return values >= float(np.quantile(to_numpy(values[:: max(len(values) // 5000, 1) | 1]), 1 - _KEPT_SHARE))
