"""What the data sets that come as whole arrays share: scaling, class numbers, and serving one another."""

import filecmp
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import Field

from fl_core.ground.errors import InputError
from fl_core.material.data.base import Dataset, DataSource
from fl_core.material.data.reading import AS_A_QUANTITY, ReadingLog, listing
from fl_core.material.data.scaling import harmed_by_float32, scaled_like, target_figures
from fl_core.material.files import Files, blaming


@dataclass(frozen=True)
class Arrays:
    """Samples and labels as the files have them."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    owners: np.ndarray | None = None
    tokens: bool = False
    vocabulary: int | None = None
    padding: int | None = None


class ArraySource(DataSource):
    path: str
    standardise: bool = Field(default=True, description="scale each feature or channel by the training set")

    @abstractmethod
    def read(self, path: Path, files: Files, log: ReadingLog) -> Arrays:
        """Errors need not name `path`."""

    def read_training(self, path: Path, files: Files) -> tuple[np.ndarray, np.ndarray]:
        """What this source gives as a `public_dataset`."""
        arrays = self.read(path, files, ReadingLog())
        if arrays.tokens:
            raise InputError("its token ids are its own, so it cannot be the public_dataset of another data set")
        return arrays.x_train, arrays.y_train

    def locate(self, files: Files) -> Path:
        return files.find(self.path, folder=True)

    def paths(self) -> tuple[str, ...]:
        return (self.path,)

    def load(self, files: Files) -> Dataset:
        path, log = self.locate(files), ReadingLog()
        with blaming(path):
            arrays = self.read(path, files, log)
            classes = _classes(arrays.y_train, arrays.y_test)
            y_train, y_test = np.searchsorted(classes, arrays.y_train), np.searchsorted(classes, arrays.y_test)
            if len(classes) > len(y_train) == len(arrays.x_train) > 0:
                raise InputError(f"its {len(classes):,} classes outnumber its training samples. {AS_A_QUANTITY}")
            data = self._dataset(replace(arrays, y_train=y_train, y_test=y_test), log)
        if len(classes) > 1:
            log.classes(classes.tolist(), np.append(y_train, y_test), classes if classes.dtype.kind in "iuf" else None)
        return _published(data, path, log)

    def load_continuous(self, files: Files) -> Dataset:
        path, log = self.locate(files), ReadingLog()
        with blaming(path):
            arrays = self.read(path, files, log)
            y_train, y_test = _quantities(arrays.y_train), _quantities(arrays.y_test)
            mean, scale = target_figures(y_train)
            arrays = replace(arrays, y_train=(y_train - mean) / scale, y_test=(y_test - mean) / scale)
            data = self._dataset(arrays, log, scale)
        log.notes.append(f"label: a quantity with mean {mean:g} and standard deviation {scale:g}")
        return _published(data, path, log)

    def load_labelled(self, files: Files) -> tuple[np.ndarray, np.ndarray]:
        with blaming(path := self.locate(files)):
            x, labels = self.read_training(path, files)
            _classes(labels)
            return self._scaled(x, len(labels), like=x, tokens=False), labels

    def load_foreign(self, other: DataSource, files: Files) -> tuple[np.ndarray, np.ndarray]:
        """Labels are matched with this set's by value. Another set of its kind is also scaled like this one."""
        own, x, labels = self._foreign(other, files)
        numbers = {label: number for number, label in enumerate(_classes(own.y_train, own.y_test).tolist())}
        if unknown := sorted(set(labels.tolist()) - numbers.keys()):
            raise InputError(
                f"public_dataset = {other.label} has the label {unknown[0]!r}, which {self.locate(files)} lacks"
            )
        return x, np.array([numbers[label] for label in labels.tolist()])

    def load_foreign_continuous(self, other: DataSource, files: Files) -> tuple[np.ndarray, np.ndarray]:
        if type(other) is not type(self):
            raise InputError(
                f"public_dataset = {other.label} is not allowed: in a regression it must be {self.name} too"
            )
        own, x, labels = self._foreign(other, files)
        mean, scale = target_figures(_quantities(own.y_train))
        with blaming("public_dataset"):
            return x, ((_quantities(labels) - mean) / scale).astype(np.float32)

    def _foreign(self, other: DataSource, files: Files) -> tuple[Arrays, np.ndarray, np.ndarray]:
        with blaming(path := self.locate(files)):
            own = self.read(path, files, ReadingLog())
        if not (isinstance(other, ArraySource) and isinstance(other, type(self))):
            if own.tokens:
                raise InputError(f"public_dataset = {other.label} is not allowed: it lacks the token ids of {path}")
            return own, *other.load_labelled(files)
        with blaming(other_path := other.locate(files)):
            if path.samefile(other_path) or filecmp.cmp(path, other_path, shallow=False):
                raise InputError("public_dataset is the main file again: leave it out")
            if other.standardise != self.standardise and "standardise" in other.changed():
                raise InputError("standardise would have no effect, since it is scaled like the main file")
            x, labels = other.read_training(other_path, files)
            x = self._scaled(x, len(labels), own.x_train, own.tokens)
            if own.tokens and x.max() >= (size := own.vocabulary or max(own.x_train.max(), own.x_test.max()) + 1):
                raise InputError(f"the token id {x.max()} is outside the main file's vocabulary of {size}")
            return own, x, labels

    def _dataset(self, arrays: Arrays, log: ReadingLog, target_scale: float | None = None) -> Dataset:
        x_train, x_test = arrays.x_train, arrays.x_test
        if not arrays.tokens:
            for name, x, y in (("train", x_train, arrays.y_train), ("test", x_test, arrays.y_test)):
                _check(x, f"x_{name}", len(y), like=x_train)
            if self.standardise:
                x_train, x_test = scaled_like(x_train, x_test)
            elif harmed := harmed_by_float32(x_train):
                log.warnings.append(f"float32 loses detail of feature or channel {listing(harmed)}: standardise them")
        return Dataset(
            **vars(replace(arrays, x_train=x_train, x_test=x_test)),
            continuous=target_scale is not None,
            target_scale=target_scale or 1.0,
        )

    def _scaled(self, x: np.ndarray, count: int, like: np.ndarray, tokens: bool) -> np.ndarray:
        _check(x, "x_train", count, like)
        if tokens:
            return Dataset(x, np.zeros(count), x, np.zeros(count), tokens=True).x_train
        return scaled_like(like, x)[1] if self.standardise else np.array(x, np.float32, order="C")


def _check(x: np.ndarray, name: str, count: int, like: np.ndarray) -> None:
    if like.ndim < 2 or x.shape != (count, *like.shape[1:]) or not x.size:
        wanted = (count or 1, *like.shape[1:]) if like.ndim > 1 and like.size else "(N, features), with N at least 1"
        raise InputError(f"{name} has shape {x.shape}, but with {count:,} labels it must have {wanted}")
    extremes = x.astype(np.float64) if x.dtype.kind in "US" else np.array([x.min(), x.max()])
    if not np.isfinite(extremes).all():
        raise InputError(f"{name} holds NaN or infinite values")


def _classes(*halves: np.ndarray) -> np.ndarray:
    """Labels such as 1..C, ±1 or words become 0..C−1, in this order."""
    classes = np.unique(np.concatenate(halves))
    if classes.dtype.kind == "f" and not (np.isfinite(classes).all() and (classes % 1 == 0).all()):
        raise InputError(f"labels must be classes, but some are fractions or not finite. {AS_A_QUANTITY}")
    return classes


def _quantities(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind not in "iubf" or not len(labels) or not np.isfinite(labels).all():
        raise InputError("task: regression needs a finite number as the label of every sample")
    return labels.astype(np.float64)


def _published(data: Dataset, path: Path, log: ReadingLog) -> Dataset:
    log.publish(path, f"{len(data.y_train):,} training and {len(data.y_test):,} test samples of shape {data.shape}")
    return data
