"""The contracts of a model and of a data set."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fl_core.ground.errors import InputError
from fl_core.ground.registry import resolve
from fl_core.ground.seeding import seeded_globally
from fl_core.ground.streams import stream
from fl_core.ground.threads import pinned_threads
from fl_core.material.data.base import Dataset, DataSource
from fl_core.material.files import Files, default_data_dir
from fl_core.material.models.base import Model
from fl_core.settings import Settings
from fl_core.testing.bench import CPU, Spec, same, twin_of
from fl_core.training.setup import load_data, load_model_files
from fl_core.training.trial import Trial


def check_model(
    model: Spec | Model,
    *,
    dataset: Spec | DataSource = "digits",
    task: Spec = "classification",
    data_dir: str | Path | None = None,
) -> None:
    """Raise `AssertionError` unless the model takes the data, learns, repeats for one seed, and survives a restore.

    It trains for a few rounds on the data set, and is evaluated on a few of its test samples.
    """
    small = {"clients": 2, "byzantine": 0, "batch_size": 4, "local_steps": 2, "lr": 0.001, "rounds": 4, "eval_every": 2}
    settings, files = Settings.parse({"model": model, "dataset": dataset, "task": task, **small}), _files(data_dir)
    data, model_files = load_data(settings, files), load_model_files(settings, files)
    few = {key: getattr(data, key)[:32] for key in ("x_test", "y_test")}
    data = replace(data, **few)

    def new_trial(noise: int) -> Trial:
        with seeded_globally(stream(noise, "elsewhere"), CPU):  # no process has the global state of another
            try:
                return Trial(settings, data, CPU, model_files=model_files)
            except InputError as error:
                raise AssertionError(str(error)) from None

    def state_of(trial: Trial) -> torch.Tensor:
        return torch.cat([value.flatten().double() for value in trial.model_builder().state_dict().values()])

    with pinned_threads(1):
        first, second, resumed = map(new_trial, range(3))
        initial = state_of(first)
        assert same(initial, state_of(second)), "one seed gave two different initial models"
        for trial in (first, second):
            trial.advance()
        assert first.result.status == "running", "its loss or its parameters are not finite"
        assert not same(initial, state_of(first)), "training changed none of its parameters"
        assert first.result.rounds == second.result.rounds, "one seed gave two different results"
        resumed.restore(first.checkpoint())
        for trial in (first, resumed):
            trial.advance()
        assert first.result.status == "completed", "its loss or its parameters are not finite"
        assert first.result.rounds == resumed.result.rounds, (
            "its result differs after a restore: it remembers something outside its parameters and buffers"
        )


def check_dataset(dataset: Spec | DataSource, *, data_dir: str | Path | None = None) -> None:
    """Raise `AssertionError` unless the source loads a `Dataset`, the same each time, whose test set is its own."""
    source, files, loaded = resolve(DataSource, dataset), _files(data_dir), []
    for noise, instance in enumerate((source, twin_of(source))):
        with seeded_globally(stream(noise, "elsewhere"), CPU):
            try:
                loaded.append(instance.load(files))
            except InputError as error:
                raise AssertionError(str(error)) from None
    data = loaded[0]
    assert isinstance(data, Dataset), f"it loads a {type(data).__name__}, not a Dataset"
    for field in fields(data):
        values = [getattr(each, field.name) for each in loaded]
        assert _equal(*values), f"its {field.name} differs from one load to the next: seed whatever it draws"
    for name, codes in (("owners", data.owners), ("groups", data.groups)):
        fits = codes is None or (np.shape(codes) == data.y_train.shape and np.asarray(codes).dtype.kind in "iu")
        assert fits, f"its {name} must hold one whole number for each training row"
    trained_on = {row.tobytes() for row in data.x_train}
    distinct = 2 * len(trained_on) > len(data.x_train)  # among a few categories, repeats are no leak
    assert not (distinct and all(row.tobytes() in trained_on for row in data.x_test)), (
        "every test sample is also a training sample"
    )


def _files(data_dir: str | Path | None) -> Files:
    return Files(Path(data_dir or default_data_dir()).expanduser())


def _equal(first: Any, second: Any) -> bool:
    return all(map(_equal, first, second)) if isinstance(first, tuple) else np.array_equal(first, second)
