"""Load each data set once, and find what is wrong with data, models and splits before Ray starts."""

import logging
from collections.abc import Hashable, Iterable

import torch

from fl_core.material.data.base import Dataset, Files
from fl_core.material.models.network import Network
from fl_core.settings import Settings
from fl_core.training.setup import (
    ModelFiles,
    build_network,
    class_checkers,
    load_data,
    load_model_files,
    problem_of,
    public_set,
    require_classes,
    split_data,
)
from orchestrator.space.cautions import public_set_cautions

_SPLIT_KEYS = ("clients", "byzantine", "schedule", "partition", "mu", "validation_fraction")
_PUBLIC_KEYS = ("public_fraction", "public_size", "public_donors", "public_classes")
_POISON_KEYS = ("public_poison", "public_poison_share")
_SEEDS_TRIED = 10  # of each kind of split; a fault that shows only with a later seed fails that one cell


def data_key(settings: Settings) -> Hashable:
    return settings.dataset, settings.public_dataset, settings.task.continuous


class Preflight:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._datasets: dict[Hashable, Dataset] = {}
        self._model_files: dict[Hashable, ModelFiles] = {}
        self._sizes: dict[Hashable, int] = {}
        self._seeds: dict[Hashable, set[int]] = {}
        self._said: set[str] = set()

    def data(self, settings: Settings) -> Dataset:
        key = data_key(settings)
        if key not in self._datasets:
            self._datasets[key] = load_data(settings, self._files)
        return self._datasets[key]

    def model_files(self, settings: Settings) -> ModelFiles:
        if settings.model not in self._model_files:
            self._model_files[settings.model] = load_model_files(settings, self._files)
        return self._model_files[settings.model]

    def network(self, settings: Settings) -> Network:
        return build_network(settings, self.data(settings), torch.device("cpu"), self.model_files(settings))

    def parameters(self, settings: Settings) -> int:
        """d, the length of an update."""
        key = (data_key(settings), settings.model, settings.task, settings.augment)
        if key not in self._sizes:
            self._sizes[key] = len(self.network(settings).initial)
        return self._sizes[key]

    def check(self, trials: Iterable[Settings]) -> None:
        for settings in trials:
            self.parameters(settings)
            problem_of(settings, self.data(settings))
            key = (
                data_key(settings),
                *(getattr(settings, name) for name in (*_SPLIT_KEYS, *_PUBLIC_KEYS, *_POISON_KEYS)),
            )
            seeds = self._seeds.setdefault(key, set())
            if settings.seed not in seeds and len(seeds) < _SEEDS_TRIED:
                data = self.data(settings)
                size = len(public_set(settings, data, split_data(settings, data).shards).samples)
                if not seeds:
                    available = len(data.foreign[1] if data.foreign else data.y_train)
                    self._warn(public_set_cautions(settings, size, available))
                seeds.add(settings.seed)

    def require_classes(self, settings: Settings) -> None:
        """Raise `Infeasible` if the attackers lack the samples that the attack needs."""
        if class_checkers(settings):
            data = self.data(settings)
            shards = split_data(settings, data).shards
            require_classes(settings, data, shards, public_set(settings, data, shards))

    def _warn(self, cautions: Iterable[str]) -> None:
        for caution in sorted(set(cautions) - self._said):
            logging.getLogger("fl_core").warning(caution)
            self._said.add(caution)
