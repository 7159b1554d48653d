"""The user's own arrays."""

import zipfile
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.arrays import Arrays, PictureSource
from fl_core.material.data.axes import channels_first
from fl_core.material.data.reading import ReadingLog, check_size
from fl_core.material.data.scaling import harmed_by_float32
from fl_core.material.files import Files

_MEDMNIST = {"x_train": "train_images", "y_train": "train_labels", "x_test": "test_images", "y_test": "test_labels"}
_MAX_BYTES = 16 * 2**30


@register("npz")
class Npz(PictureSource):
    """A NumPy file with `x_train`, `y_train`, `x_test` and `y_test`, or MedMNIST's names, of up to 16 GiB unpacked.

    Inputs are (N, features), series, pictures or volumes, with their channels first or last. Labels are numbers,
    strings or one-hot rows.
    """

    path: str = Field(description="the .npz file")
    tokens: bool = Field(default=False, description="the inputs are (N, length) token ids, and stay as they are")
    vocabulary: int | None = Field(default=None, ge=1, description="how many ids there are; default the largest + 1")
    padding: int | None = Field(default=None, ge=0, description="the id that fills up a short sequence")

    @model_validator(mode="after")
    def _options_have_an_effect(self) -> Self:
        if not self.tokens and (self.vocabulary, self.padding) != (None, None):
            raise InputError("vocabulary and padding would have no effect without tokens: true")
        if self.padding is not None and self.padding >= (self.vocabulary or self.padding + 1):
            raise InputError(f"padding = {self.padding} is outside the vocabulary of {self.vocabulary}")
        return self

    def read(self, path: Path, files: Files, log: ReadingLog) -> Arrays:
        x_train, y_train, x_test, y_test = self._read(path, ("train", "test"), log)
        facts = {"tokens": self.tokens, "vocabulary": self.vocabulary, "padding": self.padding}
        return Arrays(channels_first(x_train), y_train, channels_first(x_test), y_test, facts)

    def read_training(self, path: Path, files: Files) -> tuple[np.ndarray, np.ndarray]:
        x, labels = self._read(path, ("train",), ReadingLog())
        return channels_first(x), labels

    def corrections(self, files: Files) -> list[str]:
        """Arrays became float32 before they were standardised, and only up to four channels could stand last."""
        stored, _ = self._read(self.locate(files), ("train",), ReadingLog())
        x, usual = (
            channels_first(stored),
            stored.ndim < 4 or (stored.ndim == 4 and stored.shape[3] <= 4 < stored.shape[1]),
        )
        applies = {
            "float64": self.standardise and not self.tokens and harmed_by_float32(x),
            "channels_last": x.shape != stored.shape and not usual,
        }
        return [name for name, holds in applies.items() if holds]

    def _read(self, path: Path, halves: tuple[str, ...], log: ReadingLog) -> list[np.ndarray]:
        """The inputs and the labels of each half."""
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), _MAX_BYTES)
        with np.load(path, allow_pickle=False) as arrays:
            stored = {name.lower(): name for name in arrays.files}
            if "x_train" not in stored:
                stored |= {ours: stored[theirs] for ours, theirs in _MEDMNIST.items() if theirs in stored}
            unlabelled = self.tokens and not {"y_train", "y_test"} & stored.keys()  # for next-token prediction
            names = [f"{part}_{half}" for half in halves for part in ("x" if unlabelled else "xy")]
            if missing := [name for name in names if name not in stored]:
                raise InputError(f"it lacks {', '.join(missing)}; it holds {', '.join(arrays.files) or 'nothing'}")
            if unused := [name for name in arrays.files if name not in map(stored.get, names)]:
                log.notes.append(f"not used: {', '.join(unused)}")
            found = []
            for half in halves:
                x = arrays[stored[f"x_{half}"]]
                if self.tokens and x.ndim != 2:
                    raise InputError(f"x_{half} has shape {x.shape}, but token ids must be (N, length)")
                found += [x, np.zeros(len(x)) if unlabelled else arrays[stored[f"y_{half}"]]]
            return found
