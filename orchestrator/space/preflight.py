"""Load each data set once, and find what is wrong with data, models and splits before Ray starts."""

import logging
from collections.abc import Hashable, Iterable

import torch

from fl_core.ground.errors import InputError
from fl_core.material.data.base import Dataset, Files
from fl_core.material.data.public import public_set
from fl_core.material.data.split import load_data, split_data
from fl_core.settings import Settings
from fl_core.training.trial import build_network
from orchestrator.space.cautions import public_set_cautions

_SPLIT_KEYS = ("clients", "byzantine", "partition", "mu", "validation_fraction")
_PUBLIC_KEYS = ("public_fraction", "public_size", "public_donors", "public_classes")
_POISON_KEYS = ("public_poison", "public_poison_share")
_SEEDS_TRIED = 10  # of each kind of split; a fault that shows only with a later seed fails that one cell


def data_key(settings: Settings) -> Hashable:
    return settings.dataset, settings.public_dataset


class Preflight:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._datasets: dict[Hashable, Dataset] = {}
        self._sizes: dict[Hashable, int] = {}
        self._seeds: dict[Hashable, set[int]] = {}
        self._said: set[str] = set()

    def data(self, settings: Settings) -> Dataset:
        key = data_key(settings)
        if key not in self._datasets:
            data = load_data(settings, self._files)
            if not isinstance(data, Dataset):
                raise InputError(f"dataset {settings.dataset.name} must load a Dataset, not {type(data).__name__}")
            self._datasets[key] = data
        return self._datasets[key]

    def parameters(self, settings: Settings) -> int:
        """d, the length of an update."""
        key = (data_key(settings), settings.model, settings.augment)
        if key not in self._sizes:
            self._sizes[key] = len(build_network(settings, self.data(settings), torch.device("cpu")).initial)
        return self._sizes[key]

    def check(self, trials: Iterable[Settings]) -> None:
        for settings in trials:
            self.parameters(settings)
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

    def _warn(self, cautions: Iterable[str]) -> None:
        for caution in sorted(set(cautions) - self._said):
            logging.getLogger("fl_core").warning(caution)
            self._said.add(caution)
