"""Class numbers, and the label columns that cannot be classes."""

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.table._cells import CellReader, is_number
from fl_core.material.data.table._raw import Column, listing


def number_classes(column: Column, cells: CellReader) -> tuple[list[str], np.ndarray]:
    """The classes in order, and each row's class number."""
    classes, labels = cells.required_categories(column, "a label")
    if len(classes) < 2:
        raise InputError(f"label: column {column.name!r} holds only {classes[0]!r}, and two classes are needed")
    counts = np.bincount(labels)
    if (counts == 1).any():
        raise InputError(
            f"{_cite(column, counts[labels] == 1)}, the only row of that class. Is it a typo, a header or a "
            f"total, or is the label a quantity? A class needs two rows. The classes are {listing(classes)}"
        )
    return classes, labels


def match_classes(column: Column, cells: CellReader, classes: list[str]) -> np.ndarray:
    """Each row's class number, where `classes` come from another table."""
    names, codes = cells.required_categories(column, "a label")
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers.get(name, -1) for name in names])[codes]
    if (labels < 0).any():
        raise InputError(
            f"{_cite(column, labels < 0)}, which is not a class of the main table. Those are {listing(classes)}"
        )
    return labels


def refuse_data_as_header(column: Column) -> None:
    """`label: 1`, meant as a position, finds a "header" in the first row whose label is 1."""
    if is_number(column.name) and column.name in column.values:
        raise InputError(
            f"label = {column.name!r} is both the name and a value of its column, so the file seems to have no "
            "header: name its columns with the option columns, and give one of those names as label"
        )


def _cite(column: Column, rows: np.ndarray) -> str:
    return column.cite(np.isin(np.arange(len(column.values)), column.codes[rows]))
