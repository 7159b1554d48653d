"""The data set `table`. Its work is imported on first use, since it needs pandas."""

import numpy as np
from pydantic import Field

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.base import Dataset, DataSource, Files
from fl_core.material.data.table._options import TableOptions


@register("table")
class Table(TableOptions):
    """A CSV, TSV (also gzipped), Excel or Parquet file of numbers, dates, categories and text, of up to 1 GiB.

    Scaling, categories and the vocabulary are fitted on the training rows only.
    """

    label: str = Field(description="the column that holds the class, or the quantity to predict")

    def load(self, files: Files) -> Dataset:
        from fl_core.material.data.table._loading import load

        return load(self, files, continuous=False)

    def load_continuous(self, files: Files) -> Dataset:
        from fl_core.material.data.table._loading import load

        return load(self, files, continuous=True)

    def load_labelled(self, files: Files) -> tuple[np.ndarray, np.ndarray]:
        raise InputError(f"public_dataset = {self.label} is not allowed: a table only serves a dataset that is a table")

    def load_foreign(self, other: DataSource, files: Files, continuous: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Every row of `other`, with this table's column kinds, scaling, vocabulary and class numbers."""
        from fl_core.material.data.table._loading import load_foreign

        if not isinstance(other, Table):
            raise InputError(f"public_dataset = {other.label} is not allowed: for a table, it must be another table")
        return load_foreign(self, other, files, continuous)

    def load_foreign_continuous(self, other: DataSource, files: Files) -> tuple[np.ndarray, np.ndarray]:
        return self.load_foreign(other, files, continuous=True)
