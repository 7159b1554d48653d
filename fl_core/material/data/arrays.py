"""What the data sets that come as whole arrays share: scaling, class numbers, and serving one another."""

import filecmp
import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from fl_core.ground.errors import InputError
from fl_core.material.data.axes import unit_axis
from fl_core.material.data.base import EVERY_ROW, Dataset, DataSource, Fit, RowChoice
from fl_core.material.data.embedded import Embedded
from fl_core.material.data.encoding.sources import EncodablePictures
from fl_core.material.data.file_source import FileSource
from fl_core.material.data.labels import classes_of, log_classes, one_each, target_figures
from fl_core.material.data.reading import ReadingLog, listing, refuse_idle
from fl_core.material.data.scaling import harmed_by_float32, scaled_like
from fl_core.material.files import Files, blaming

_ALL_BUT_ZERO = 1e-14


@dataclass(frozen=True)
class Arrays:
    """Samples and labels as the files have them."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    facts: dict[str, Any] = field(default_factory=dict)
    """Further members of the `Dataset`."""
    retokenised: Callable[[RowChoice], "Arrays"] | None = None
    """The same, with a vocabulary from some training rows alone."""

    @property
    def tokens(self) -> bool:
        return self.facts.get("tokens", False)


class ArraySource(FileSource):
    one_unit: ClassVar[bool] = False
    """All values of a channel are known to share their unit."""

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

    def encoded(self, parts: list[np.ndarray], files: Files) -> tuple[list[np.ndarray], Embedded | None]:
        """The inputs as the model is to get them, but for their scaling."""
        return parts, None

    @property
    def scales(self) -> bool:
        return self.standardise

    def _training(self, path: Path, files: Files) -> tuple[np.ndarray, np.ndarray]:
        x, y = self.read_training(path, files)
        return self.encoded([x], files)[0][0], y

    def load_labelled(self, files: Files) -> tuple[np.ndarray, np.ndarray]:
        with blaming(path := self.locate(files)):
            x, y = self._training(path, files)
            x, y = _checked(x, y, "x_train", like=x, continuous=False)
            classes_of(y, y)
            return self._scaled(x, rows=EVERY_ROW, axis=self._unit_axis(x))[0], y

    def prepare(self, path: Path, files: Files, continuous: bool, log: ReadingLog) -> Fit:
        read = self.read(path, files, log)
        x_train, y_train = _checked(read.x_train, read.y_train, "x_train", read.x_train, continuous)
        x_test, y_test = _checked(read.x_test, read.y_test, "x_test", read.x_train, continuous)
        classes = y_train[:0] if continuous else classes_of(y_train, y_test)
        (x_train, x_test), embedded = self.encoded([x_train, x_test], files)
        read = replace(read, x_train=x_train, x_test=x_test, facts=read.facts | {"embedded": embedded})
        if len(classes) > 1:
            numbers = np.searchsorted(classes, np.append(y_train, y_test))
            log_classes(classes.tolist(), numbers, classes if classes.dtype.kind in "iuf" else None, log)
        names = tuple(re.sub(r"\.0$", "", name) for name in classes.astype(str).tolist()) or None
        fits = continuous or read.retokenised or (self.scales and not read.tokens)

        def fit(rows: RowChoice, public: DataSource | None) -> Dataset:
            own = read.retokenised(rows) if read.retokenised and rows is not EVERY_ROW else read
            mean, scale = target_figures(y_train[rows], log) if continuous else (0.0, 1.0)
            facts: dict[str, Any] = {**own.facts, "continuous": continuous, "target_scale": scale, "class_names": names}
            if axis := None if own.tokens else self._unit_axis(own.x_train[rows]):
                log.notes.append(f"axis {axis} holds channels of different scales, so each is standardised by itself")
                facts["corrections"] = facts.get("corrections", frozenset()) | {"channel_units"}

            def inputs(*others: np.ndarray) -> list[np.ndarray]:
                return (
                    [own.x_train, *others] if own.tokens else self._scaled(own.x_train, *others, rows=rows, axis=axis)
                )

            def labels(y: np.ndarray) -> np.ndarray:
                return ((y - mean) / scale).astype(np.float32) if continuous else np.searchsorted(classes, y)

            x_train, x_test = inputs(own.x_test)
            data = Dataset(x_train, labels(y_train), x_test, labels(y_test), refit=fit if fits else None, **facts)
            if public is None:
                return data
            x, y = self._public(public, files, data, own.x_train, lambda x: inputs(x)[1])
            if not continuous and (unknown := sorted(set(y.tolist()) - set(classes.tolist()))):
                raise InputError(f"public_dataset = {public.label} has the label {unknown[0]!r}, which {path} lacks")
            return replace(data, foreign=(x, labels(y)))

        return fit

    def _public(
        self, other: DataSource, files: Files, data: Dataset, like: np.ndarray, scaled: Callable[..., np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Its samples and its own labels. Another set of this kind is `scaled` like this one, any other by itself."""
        if not (isinstance(other, ArraySource) and isinstance(other, type(self))):
            if data.tokens or data.continuous:
                shared = "its token ids" if data.tokens else "the scale of its labels"
                raise InputError(f"public_dataset = {other.label} must be {self.name} too, so as to share {shared}")
            return other.load_labelled(files)
        with blaming(path := other.locate(files)):
            if path.samefile(self.locate(files)) or filecmp.cmp(self.locate(files), path, shallow=False):
                raise InputError("public_dataset is the main file again: leave it out")
            if other.standardise != self.standardise and "standardise" in other.changed():
                raise InputError("standardise would have no effect, since it is scaled like the main file")
            x, y = _checked(*other._training(path, files), "x_train", like, data.continuous)
            if data.tokens:  # This checks the ids against the main file's vocabulary.
                return replace(data, x_test=x, y_test=np.zeros(len(x))).x_test, y
            return scaled(x), y

    def _unit_axis(self, x: np.ndarray) -> int | None:
        return unit_axis(x) if self.scales and not self.one_unit else None

    def _scaled(self, train: np.ndarray, *others: np.ndarray, rows: RowChoice, axis: int | None) -> list[np.ndarray]:
        if self.scales:
            return scaled_like(train, *others, rows=rows, axis=axis)
        # A feature that is all but zero, like the dead units of an embedding, has no detail to lose.
        if harmed := [each for each in harmed_by_float32(train) if np.abs(train[:, each]).max() > _ALL_BUT_ZERO]:
            raise InputError(
                f"float32 would lose the detail of feature or channel {listing(harmed)} beside its size: "
                "take its offset off, or leave standardise on"
            )
        return [np.array(x, np.float32, order="C") for x in (train, *others)]


class PictureSource(ArraySource, EncodablePictures):
    """Arrays that may be pictures, and can then go through an encoder."""

    @model_validator(mode="after")
    def _vectors_are_not_scaled(self) -> Self:
        refuse_idle(self, "an encoder's vectors are not standardised", *(("standardise",) if self.encoder else ()))
        return self

    def contents(self, files: Files) -> dict[str, Path | dict[str, Path]]:
        return super().contents(files) | self.encoder_contents(files)

    def encoded(self, parts: list[np.ndarray], files: Files) -> tuple[list[np.ndarray], Embedded | None]:
        return self.embed_pictures(parts, files) if self.encoder else (parts, None)

    @property
    def scales(self) -> bool:
        return self.standardise and not self.encoder


def _checked(
    x: np.ndarray, y: np.ndarray, name: str, like: np.ndarray, continuous: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Real numbers in the shape of `like`, and one label for each sample."""
    if like.ndim < 2 or not x.ndim or not x.size:
        raise InputError(f"{name} has shape {x.shape}, but it must have (N, features), with N at least 1")
    y = one_each(y, len(x), continuous)
    if x.shape != (wanted := (len(y), *like.shape[1:])):
        raise InputError(f"{name} has shape {x.shape}, but with {len(y):,} labels it must have {wanted}")
    x = x.astype(np.float64) if x.dtype.kind in "US" else x
    if x.dtype.kind not in "iubf":
        raise InputError(f"{name} holds values of type {x.dtype}, but inputs must be real numbers")
    if not np.isfinite([x.min(), x.max()]).all():
        raise InputError(f"{name} holds NaN or infinite values")
    return x, y
