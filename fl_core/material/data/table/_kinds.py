"""Whether a column holds numbers or categories. Where either would be a guess, the user is asked."""

import re
from typing import Literal

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.table._cells import CellReader, is_number
from fl_core.material.data.table._raw import Column

_ENOUGH_ROWS = 20  # Fewer rows are often all different by chance.
_IDENTIFIER_NAME = re.compile(r"(?i:(?:^|[ _.-])(?:id|nbr|key|index|code|zip))$|[a-z](?:Id|ID)$")
_DATE_OR_TIME = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d))(?:[ T].*)?|\d\d?:\d\d.*"
    r"|\d\d?[ -][^\W\d]{3,9}\.?[ -]\d{2,4}|[^\W\d]{3,9}\.? \d\d?, \d{4}"
)
_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?\d[\d.,' ]*|-?\d[\d.,' ]*(?:[%$€£¥]|°.?|[a-zA-Zμ/]{1,6})")


def infer_kind(column: Column, cells: CellReader) -> Literal["numeric", "categorical"]:
    present = np.array([not cells.is_missing(value) for value in column.values])
    rows = np.bincount(column.codes, minlength=len(present))

    def mostly(marked: np.ndarray) -> bool:
        return bool(2 * marked.sum() > present.sum() or 2 * rows[marked].sum() > rows[present].sum())

    if re.fullmatch(r"unnamed(_|: )\d+", column.name, re.IGNORECASE):
        raise InputError(
            f"{column.cite(present)}, but has no name in the header, like a saved row index: "
            "name it, or list it under drop"
        )
    if mostly(present & [is_number(value) for value in column.values]):
        _refuse_codes(column, cells.numbers(column))
        return "numeric"
    for pattern, what in ((_DATE_OR_TIME, "a date or time"), (_WITH_UNIT, "a number with a unit")):
        if mostly(matching := present & [bool(pattern.fullmatch(value)) for value in column.values]):
            raise InputError(
                f"{column.cite(matching)}, which looks like {what}: "
                "turn the column into plain numbers, or list it under categorical or drop"
            )
    if rows[present].sum() >= _ENOUGH_ROWS and 2 * present.sum() > rows[present].sum():
        raise InputError(
            f"{column.cite(present)}, one of {present.sum():,} different values in {len(column.codes):,} rows, "
            "like an identifier or free text: list it under drop, text or categorical, or make it the group"
        )
    return "categorical"


def _refuse_codes(column: Column, numbers: np.ndarray) -> None:
    numbers = numbers[~np.isnan(numbers)]
    if (numbers % 1).any():
        return
    if any(padded := [bool(re.fullmatch(r"0\d+", value)) for value in column.values]):
        sign = f"{column.cite(padded)}, with a leading zero,"
    elif _IDENTIFIER_NAME.search(column.name):
        sign = f"column {column.name!r} holds {len(np.unique(numbers)):,} different whole numbers and is named"
    elif _numbers_the_rows(numbers):
        sign = f"column {column.name!r} has another whole number in each row, in order or without gaps,"
    else:
        return
    raise InputError(
        f"{sign} like an identifier or a code: list it under drop, categorical or numeric, or make it the group"
    )


def _numbers_the_rows(numbers: np.ndarray) -> bool:
    if len(numbers) < _ENOUGH_ROWS or len(np.unique(numbers)) < len(numbers):
        return False
    return bool((np.diff(numbers) > 0).all() or np.ptp(numbers) < len(numbers))
