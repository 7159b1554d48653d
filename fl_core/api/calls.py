"""Rules, attacks and whole trials as plain function calls, with no Ray."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fl_core.contracts.attack import Attack, View
from fl_core.contracts.defense import Context, Defense
from fl_core.ground.errors import InputError
from fl_core.ground.registry import resolve
from fl_core.ground.streams import stream
from fl_core.ground.threads import pinned_threads
from fl_core.material.data.base import Files, default_data_dir
from fl_core.material.data.split import load_data
from fl_core.material.updates import Updates
from fl_core.settings import Settings
from fl_core.training.result import TrialResult
from fl_core.training.trial import Trial

Spec = str | Mapping[str, Any]


def aggregate(rule: Spec | Defense, updates: Tensor, f: int = 0, *, seed: int = 0) -> Tensor:
    """Apply a rule to an `(n, d)` stack of which f rows may be Byzantine. `seed` is for rules that draw."""
    defense, stack = resolve(Defense, rule), _stack("updates", updates, f)
    if defense.omniscient:
        raise InputError("oracle must be told who is honest, so it only runs inside a trial: use mean")
    defense.check(stack.n, f)
    context = Context(f, stream(seed, "defense", 1))
    return defense.apply(stack, replace(context, state=defense.prepare(stack.n, context))).vector.clone()


def craft(
    attack: Spec | Attack, honest: Tensor, f: int, *, defense: Spec | Defense | None = None, seed: int = 0
) -> Tensor:
    """The `(f, d)` Byzantine updates for an `(n − f, d)` stack of honest ones.

    `defense` is the target of an attack that aims at the rule in use.
    """
    adversary, stack = resolve(Attack, attack), _stack("honest", honest, f)
    if f == 0:
        return stack.rows.new_empty((0, stack.d))
    n = stack.n + f
    target = None if defense is None else resolve(Defense, defense)
    adversary.check(n, f)
    if target is not None:
        target.check(n, f)
        adversary.check_target(target, n, f)
    view = View(stack, n, f, f, stream(seed, "adversary", 1), defense=target)
    return adversary.apply(view).rows.expand(f, -1).clone()


def run_trial(
    settings: Mapping[str, Any] | Settings,
    *,
    data_dir: str | Path | None = None,
    download: bool = False,
    device: str = "cpu",
    threads: int = 1,
) -> TrialResult:
    """Run one trial in this process. With one thread on the CPU, its bits equal those of a sweep's cell."""
    parsed = settings if isinstance(settings, Settings) else Settings.parse(settings)
    parsed.check()
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise InputError(f"device = {device!r} is not allowed: torch finds no CUDA device here")
    data = load_data(parsed, Files(Path(data_dir or default_data_dir()), download=download))
    with pinned_threads(threads):
        trial = Trial(parsed, data, torch.device(device))
        while not trial.finished:
            trial.advance()
    return trial.result


def _stack(name: str, rows: Tensor, f: int) -> Updates:
    rows = torch.as_tensor(rows).detach()
    if rows.dim() != 2 or 0 in rows.shape:
        raise InputError(f"{name} has shape {tuple(rows.shape)}: it must be (n, d), with n and d at least 1")
    if isinstance(f, bool) or f < 0 or f % 1:
        raise InputError(f"f = {f!r} is not allowed: it must be a whole number >= 0")
    return Updates(rows if rows.dtype == torch.float64 else rows.float())
