"""The data set `table`. Its work is imported on first use, since it needs pandas."""

from pathlib import Path

import numpy as np
from pydantic import Field

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.base import Files, Fit
from fl_core.material.data.file_source import FileSource
from fl_core.material.data.reading import ReadingLog
from fl_core.material.data.table._options import TableOptions


@register("table")
class Table(TableOptions, FileSource):
    """A CSV, TSV (also gzipped), Excel or Parquet file of numbers, dates, categories and text, of up to 1 GiB.

    Scaling, categories and the vocabulary are fitted on the training rows only.
    """

    label: str = Field(description="the column that holds the class, or the quantity to predict")

    def prepare(self, path: Path, files: Files, continuous: bool, log: ReadingLog) -> Fit:
        from fl_core.material.data.table._loading import prepare

        return prepare(self, path, files, continuous, log)

    def load_labelled(self, files: Files) -> tuple[np.ndarray, np.ndarray]:
        raise InputError(f"public_dataset = {self.label} is not allowed: a table only serves a dataset that is a table")
