"""What the data sets that read a user's files share."""

from abc import abstractmethod
from pathlib import Path

import numpy as np

from fl_core.material.data.base import EVERY_ROW, Dataset, DataSource, Fit
from fl_core.material.data.reading import ReadingLog
from fl_core.material.files import Files, blaming


class FileSource(DataSource):
    """It reads its files once, and can then fit their scaling on any of the training rows."""

    path: str

    @abstractmethod
    def prepare(self, path: Path, files: Files, continuous: bool, log: ReadingLog) -> Fit:
        """Errors need not name `path`."""

    def locate(self, files: Files) -> Path:
        return files.find(self.path)

    def paths(self) -> tuple[str, ...]:
        return (self.path,)

    def corrections(self, files: Files) -> list[str]:
        """The fixes that changed how these very files are read, also where they are the `public_dataset`."""
        return []

    def load(self, files: Files, continuous: bool = False) -> Dataset:
        with blaming(path := self.locate(files)):
            data = self.prepare(path, files, continuous, log := ReadingLog())(EVERY_ROW, None)
        log.publish(path, f"{len(data.y_train):,} training and {len(data.y_test):,} test samples of shape {data.shape}")
        return data

    def load_continuous(self, files: Files) -> Dataset:
        return FileSource.load(self, files, continuous=True)

    def load_foreign(self, other: DataSource, files: Files, continuous: bool = False) -> tuple[np.ndarray, np.ndarray]:
        with blaming(path := self.locate(files)):
            fit = self.prepare(path, files, continuous, ReadingLog())
        foreign = fit(EVERY_ROW, other).foreign
        assert foreign is not None
        return foreign

    def load_foreign_continuous(self, other: DataSource, files: Files) -> tuple[np.ndarray, np.ndarray]:
        return self.load_foreign(other, files, continuous=True)
