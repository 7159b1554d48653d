"""What the built-in sets of pictures share."""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

import numpy as np

from fl_core.material.data.base import Dataset, Files, standardised
from fl_core.material.data.encoding.sources import EncodablePictures

Halves = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class BuiltInPictures(EncodablePictures):
    white: ClassVar[int] = 255

    @abstractmethod
    def halves(self, files: Files) -> Halves:
        """The training pictures and their labels, and then the test set's. Channels come first."""

    def contents(self, files: Files) -> dict[str, Path | dict[str, Path]]:
        return self.encoder_contents(files)

    def load(self, files: Files) -> Dataset:
        x_train, y_train, x_test, y_test = self.halves(files)
        if not self.encoder:
            return standardised(x_train, y_train, x_test, y_test)
        pixels = [x if self.white == 255 else x * (255 / self.white) for x in (x_train, x_test)]
        (x_train, x_test), embedded = self.embed_pictures(pixels, files)
        return Dataset(x_train, y_train, x_test, y_test, embedded=embedded)
