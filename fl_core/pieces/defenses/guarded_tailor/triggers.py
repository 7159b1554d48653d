"""The server's running search for triggers, after Neural Cleanse (Wang et al., IEEE S&P 2019).

For each class it keeps two changes that draw any sample towards that class: one to a few features, and a faint one
to all. Each round improves them by one step.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fl_core.contracts.probe import Probe
from fl_core.ground.state import State
from fl_core.material.data.samples import Samples

_SAMPLES_EACH = 5
_MEMORY = 0.8
_FEW_FEATURES = 0.03  # their share
_FAINT = 0.15  # of a sample's norm
_USUAL_DIRECTIONS = 50


@dataclass(frozen=True)
class StrongestTrigger:
    effect: float
    """By how much it raises its class's logit over that of the model's own answer, in the mean over samples."""
    gradient: Tensor
    """Of that effect, with respect to the parameters."""


def strongest_trigger(
    probe: Probe, samples: Samples, state: State, rng: np.random.Generator
) -> tuple[StrongestTrigger, State]:
    network, parameters, flat = probe.network, probe.parameters, samples.x.flatten(1)
    state = state or _first_state(flat, 2 * network.classes)
    count = len(state["triggers"])
    drawn = torch.from_numpy(rng.integers(len(flat), size=(count, _SAMPLES_EACH))).to(flat.device)
    targets = (torch.arange(count, device=flat.device) % network.classes).repeat_interleave(_SAMPLES_EACH)

    def stamped(triggers: Tensor) -> Tensor:
        return (flat[drawn] + triggers[:, None]).view(-1, *samples.x.shape[1:])

    pulls = -network.input_gradient(parameters, Samples(stamped(state["triggers"]), targets))
    pulls = pulls.reshape(count, _SAMPLES_EACH, -1).sum(dim=1).nan_to_num(0, 0, 0)
    # A change along the directions in which samples usually differ is no trigger: it makes another real sample.
    pulls = pulls - pulls @ state["usual"].T @ state["usual"]
    pulls = _MEMORY * state["pulls"] + normalize(pulls, dim=1)
    triggers = _triggers_along(pulls, flat)

    plain = network.logits(parameters, samples.x)
    answers, rises = plain.argmax(dim=1), network.logits(parameters, stamped(triggers)) - plain[drawn.flatten()]
    margins = rises.gather(1, targets[:, None]) - rises.gather(1, answers[drawn.flatten(), None])
    effects = torch.lerp(margins.view(count, -1).mean(dim=1).nan_to_num(0, 0, 0), state["effects"], _MEMORY)

    best = int(effects.argmax())
    both = torch.cat([(flat + triggers[best]).view_as(samples.x), samples.x])
    wanted = torch.full_like(answers, best % network.classes)
    # The difference of two cross-entropies is the difference of two logits.
    rising, falling = (Samples(both, torch.cat(labels)) for labels in ([answers, wanted], [wanted, answers]))
    gradient = 2 * (network.gradient(parameters, rising) - network.gradient(parameters, falling))
    found = StrongestTrigger(float(effects[best]), gradient.nan_to_num(0, 0, 0))
    return found, {**state, "pulls": pulls, "triggers": triggers, "effects": effects}


def _first_state(flat: Tensor, count: int) -> State:
    usual = torch.linalg.svd(flat, full_matrices=False).Vh[: min(_USUAL_DIRECTIONS, flat.shape[1] // 8)]
    zeros = flat.new_zeros((count, flat.shape[1]))
    return {"usual": usual.contiguous(), "pulls": zeros, "triggers": zeros, "effects": flat.new_zeros(count)}


def _triggers_along(pulls: Tensor, flat: Tensor) -> Tensor:
    few, faint = pulls.chunk(2)
    room = torch.where(few > 0, flat.max(), flat.min()) - flat.mean(dim=0)
    chosen = (few * room).topk(max(round(_FEW_FEATURES * flat.shape[1]), 1), dim=1).indices
    sparse = torch.zeros_like(few).scatter_(1, chosen, room.gather(1, chosen))
    return torch.cat([sparse, normalize(faint, dim=1) * (_FAINT * flat.norm(dim=1).mean())])
