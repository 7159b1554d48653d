"""Attacks and whole trials as plain function calls, with no Ray."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fl_core.api.aggregator import Spec, whole_number
from fl_core.api.forms import matrix
from fl_core.contracts.attack import Attack, View, forge
from fl_core.contracts.defense import Defense
from fl_core.ground.errors import InputError
from fl_core.ground.registry import resolve
from fl_core.ground.streams import stream
from fl_core.ground.threads import pinned_threads
from fl_core.material.files import Files, default_data_dir
from fl_core.material.updates import Updates
from fl_core.settings import Settings
from fl_core.training.result import TrialResult
from fl_core.training.setup import load_data, load_model_files
from fl_core.training.trial import Trial


def craft(
    attack: Spec | Attack, honest: Tensor, f: int, *, defense: Spec | Defense | None = None, seed: int = 0
) -> Tensor:
    """The `(f, d)` Byzantine updates for an `(n − f, d)` stack of honest ones.

    `defense` is the target of an attack that aims at the rule in use.
    """
    adversary, stack = resolve(Attack, attack), Updates(matrix("honest", torch.as_tensor(honest)))
    if (f := whole_number("f", f)) == 0:
        return stack.rows.new_empty((0, stack.d))
    n = stack.n + f
    target = None if defense is None else resolve(Defense, defense)
    adversary.check_attackers(f)
    adversary.check(n, f)
    if target is not None:
        target.check(n, f)
        adversary.check_target(target, n, f)
    view = View(stack, n, f, f, stream(seed, "adversary", 1), defense=target)
    return forge(adversary, view).rows.expand(f, -1).clone()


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
    files = Files(Path(data_dir or default_data_dir()).expanduser(), download=download)
    data, model_files = load_data(parsed, files), load_model_files(parsed, files)
    with pinned_threads(threads):
        trial = Trial(parsed, data, torch.device(device), model_files=model_files)
        while not trial.finished:
            trial.advance()
    trial.result.keep_model(trial.model_builder)
    return trial.result
