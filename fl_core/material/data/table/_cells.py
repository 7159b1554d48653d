"""What a cell means: a number, a missing value or a category."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.table._raw import Column, ReadingLog, listing

MISSING = ""
_LARGEST = 1e100  # squares must stay finite
_DIGIT = re.compile("[0-9]")
_MARKS = {"point": (".", ", '’"), "comma": (",", ". '’")}
_NUMBERS = {
    decimal: re.compile(
        rf"[-+−]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"(?:[eE][-+]?[0-9]{1,3})?"
    )
    for decimal, (mark, thousands) in _MARKS.items()
}
_TO_PLAIN = {decimal: str.maketrans(mark + "−", ".-", thousands) for decimal, (mark, thousands) in _MARKS.items()}


def plain_number(value: str, decimal: str) -> str | None:
    """`1.234,5` as `1234.5`; None for what is not a number."""
    return value.translate(_TO_PLAIN[decimal]) if _NUMBERS[decimal].fullmatch(value) else None


def is_number(value: str) -> bool:
    """With either decimal mark."""
    return any(pattern.fullmatch(value) for pattern in _NUMBERS.values())


def detect_decimal(columns: Iterable[Column], prefers_point: bool) -> str:
    """One mark for the whole file, since `12,5` in one column settles what `1,234` means in another."""
    evidence: dict[str, str] = {}
    doubt = None
    for column in columns:
        point, comma = (
            np.array([bool(pattern.fullmatch(value)) for value in column.values]) for pattern in _NUMBERS.values()
        )
        if 2 * (point | comma).sum() < sum(bool(_DIGIT.search(value)) for value in column.values):
            continue
        for decimal, only in (("point", point & ~comma), ("comma", comma & ~point)):
            if only.any():
                evidence.setdefault(decimal, column.cite(only))
        marks = "," if prefers_point else ",."
        unclear = point & comma & [any(mark in value for mark in marks) for value in column.values]
        if doubt is None and unclear.any():
            doubt = column.cite(unclear)
    if len(evidence) > 1:
        raise InputError(
            f"it mixes decimal marks: {evidence['point']}, but {evidence['comma']}. "
            "Use one mark, or list a column that is not a quantity under categorical"
        )
    if doubt and not evidence:
        raise InputError(
            f"{doubt}, where the mark could be decimal or separate thousands: set decimal to point or to comma"
        )
    return next(iter(evidence), "point")


class CellReader:
    """Reads the columns of one file."""

    def __init__(self, decimal: str, missing: Sequence[str], log: ReadingLog) -> None:
        self.decimal = decimal
        self._report = log
        self._missing = {MISSING, *(_key(marker.strip(), decimal) for marker in missing)}
        self._sentinels = any(map(is_number, self._missing))

    def is_missing(self, value: str) -> bool:
        return (_key(value, self.decimal) if self._sentinels else value.casefold()) in self._missing

    def numbers(self, column: Column) -> np.ndarray:
        """One number for each row, NaN where it is missing."""
        plain = ["nan" if self.is_missing(value) else plain_number(value, self.decimal) for value in column.values]
        if None in plain:
            raise InputError(
                f"{column.cite(number is None for number in plain)}, which is not a number (with a decimal "
                f"{self.decimal}). Correct it, add it to missing, or list the column under categorical"
            )
        numbers = np.array(plain, dtype=np.float64)
        if (huge := np.abs(numbers) > _LARGEST).any():
            raise InputError(f"{column.cite(huge)}, which is too large: correct it, or add it to missing")
        return numbers[column.codes]

    def categories(self, column: Column) -> tuple[list[str], np.ndarray]:
        """The distinct categories in order (numbers by size, then words), and each row's place among them."""
        keys = [MISSING if self.is_missing(value) else _key(value, self.decimal) for value in column.values]
        spellings = defaultdict(set)
        for key, value in zip(keys, column.values, strict=True):
            spellings[key].add(value)
        if merged := [" = ".join(sorted(same)) for key, same in spellings.items() if key and len(same) > 1]:
            self._report.warnings.append(f"column {column.name!r}: taken as one value: {listing(merged)}")
        names = sorted(spellings, key=_order)
        places = {name: place for place, name in enumerate(names)}
        return names, np.array([places[key] for key in keys])[column.codes]

    def required_categories(self, column: Column, option: str) -> tuple[list[str], np.ndarray]:
        if any(absent := [self.is_missing(value) for value in column.values]):
            raise InputError(
                f"{column.cite(absent)}, but {option} cannot be missing (rows affected: "
                f"{np.array(absent)[column.codes].sum():,}). Fill in or delete those rows or, if this is a "
                "real value, set missing to a list without it"
            )
        return self.categories(column)


def _key(value: str, decimal: str) -> str:
    """`Yes` is `yes` and `1.0` is `1`, but the codes `007` and `250.10` keep their zeros."""
    plain = plain_number(value, decimal)
    if plain is None or re.match("0[0-9]", plain):
        return value.casefold()
    number = Decimal(plain)
    return f"{number.to_integral_value():f}" if number == number.to_integral_value() else plain


def _order(key: str) -> tuple[bool, float, str]:
    plain = plain_number(key, "point")
    return plain is None, float(plain or 0), key
