"""A table's columns, and what a cell means: a number, a missing value or a category."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from fl_core.ground.errors import InputError
from fl_core.material.data.reading import ReadingLog, listing
from fl_core.material.data.table._options import TableFile, name_key, tidy

MISSING = ""
MAX_CELLS = 100_000_000
_LARGEST = 1e100  # squares must stay finite
_MARKS = {"point": (".", ", '’"), "comma": (",", ". '’")}
NUMBERS = {
    decimal: re.compile(
        rf"[-+−]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"(?:[eE][-+]?[0-9]{1,3})?"
    )
    for decimal, (mark, thousands) in _MARKS.items()
}
_TO_PLAIN = {decimal: str.maketrans(mark + "−", ".-", thousands) for decimal, (mark, thousands) in _MARKS.items()}
_ONE_READING = ("ISO8601", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
DECORATED = re.compile(
    r"(?P<sign>[-+−]?)(?P<before>\D*?)(?P<number>[-+−]?(?:(?<!\w)[.,])?\d+(?:[.,'’]\d+| \d{3})*(?:[eE][-+]?\d+)?)"
    r"(?P<after>\D*|\D*[a-z^][23])"
)


@dataclass(frozen=True)
class Column:
    """Each distinct cell is held, and examined, once: row i holds `values[codes[i]]`."""

    name: str
    cells: Sequence[str]
    codes: np.ndarray
    rows: np.ndarray
    """For each row, its number in the file."""
    floats: np.ndarray | None = None
    """Every row, where pandas found plain numbers only. The cells are then those of the first rows alone."""

    @classmethod
    def of(cls, name: str, cells: pd.Series, rows: np.ndarray) -> "Column":
        codes, distinct = cells.factorize(use_na_sentinel=False)
        return cls(
            name, [MISSING if gap else str(v) for v, gap in zip(distinct, distinct.isna(), strict=True)], codes, rows
        )

    @cached_property
    def values(self) -> list[str]:
        return list(map(tidy, self.cells))

    @cached_property
    def numeric(self) -> np.ndarray:
        """For each value, whether it is a number with either decimal mark."""
        return np.fromiter(map(is_number, self.values), bool)

    def matching(self, pattern: re.Pattern[str]) -> np.ndarray:
        return np.fromiter(map(bool, map(pattern.fullmatch, self.values)), bool)

    def cite(self, culprits: Iterable[bool]) -> str:
        """The first cell whose value is marked in `culprits`, as `row 7, column 'age' holds 'x'`."""
        return self.cite_rows(np.fromiter(culprits, bool)[self.codes])

    def cite_rows(self, culprits: np.ndarray) -> str:
        first = culprits.argmax()
        value = self.values[self.codes[first]] if first < len(self.codes) else ""
        return f"row {self.rows[first]}, column {self.name!r} {f'holds {value[:60]!r}' if value else 'is empty'}"


class RawTable:
    """The columns of one file by their `name_key`, with its decimal mark and its signs for a missing value.

    A `test` file may lack the columns that only training needs.
    """

    def __init__(self, columns: Sequence[Column], options: TableFile, log: ReadingLog, test: bool = False) -> None:
        self.log, self._markers = log, options.missing
        self.decimal: str = options.decimal or "point"
        self._date_formats: tuple[str, ...] = getattr(options, "date_format", ())
        self.columns: dict[str, Column] = {}
        for position, column in enumerate(columns, 1):
            if not column.name and column.floats is None and not any(column.values):
                continue  # a delimiter at the end of each row
            column = column if column.name else replace(column, name=f"unnamed_{position}")
            if (earlier := self.columns.setdefault(name_key(column.name), column)) is not column:
                raise InputError(
                    f"column {position}, {column.name!r}, has the same name as an earlier one, "
                    f"{earlier.name!r}: rename one of them"
                )
        self.length = len(columns[0].rows)
        optional = ("client_column", "group", "drop") if test else ()
        self.roles = {
            name_key(self.find(option, name).name): option
            for option, name in options.named_columns()
            if option not in optional or name_key(name) in self.columns
        }

    def find(self, option: str, name: str) -> Column:
        if name_key(name) not in self.columns:
            raise no_such_column(option, name, [column.name for column in self.columns.values()])
        return self.columns[name_key(name)]

    def strip_unit(self, key: str) -> None:
        """`USD 37` becomes `37`, if every cell of the column has that same unit."""
        column = self.columns[key]
        if ((skipped := self.absent(column)) | column.numeric).all():
            return
        found = [None if skip else DECORATED.fullmatch(v) for v, skip in zip(column.values, skipped, strict=True)]
        units = [each and (each["before"].strip().casefold(), each["after"].strip()) for each in found]
        first = next(filter(None, units), ("", ""))
        if any(others := [unit not in (None, first) for unit in units]):
            raise InputError(
                f"{column.cite(others)}, but {column.cite(unit == first for unit in units)}: "
                "give all its numbers the same unit, or add what is not a number to missing"
            )
        if any(first):
            self.log.notes.append(f"{column.name}: read without {' '.join(first).strip()!r}")
            bare = [each["sign"] + each["number"] if each else v for each, v in zip(found, column.values, strict=True)]
            self.columns[key] = replace(column, cells=bare)

    def absent(self, column: Column) -> np.ndarray:
        """For each of its values, whether it means missing."""
        markers = {MISSING, *(self._key(marker.strip()) for marker in self._markers)}
        key = self._key if any(map(is_number, markers)) else str.casefold
        return np.fromiter((key(value) in markers for value in column.values), bool)

    def numbers(self, column: Column) -> np.ndarray:
        """One number for each row, NaN where it is missing."""
        if column.floats is not None:
            return column.floats
        absent = self.absent(column)
        if (wrong := ~absent & ~column.matching(NUMBERS[self.decimal])).any():
            raise InputError(
                f"{column.cite(wrong)}, which is not a number (with a decimal {self.decimal}). "
                "Correct it, add it to missing, or list the column under categorical"
            )
        plain = (value.translate(_TO_PLAIN[self.decimal]) for value in column.values)
        numbers = np.array([np.nan if gap else float(value) for value, gap in zip(plain, absent, strict=True)])
        if (huge := np.abs(numbers) > _LARGEST).any():
            raise InputError(f"{column.cite(huge)}, which is too large: correct it, or add it to missing")
        return numbers[column.codes]

    def days(self, column: Column) -> np.ndarray:
        """For each row, the days since 1970."""
        absent = self.absent(column)
        # pandas would read `today` as well.
        values = pd.Series(column.values, dtype=object).where(~absent & column.matching(re.compile(r".*\d.*")))
        (form, moments), *others = _date_readings(values, self._date_formats)
        if (wrong := ~absent & moments.isna().to_numpy()).any():
            raise InputError(
                f"{column.cite(wrong)}, which looks like a date or time, but is not in the format {form}: "
                'correct it, set date_format (such as "%d/%m/%Y" or "%H:%M"), or list it under categorical or drop'
            )
        for other_form, other in others:
            if (differs := ~absent & (other != moments).to_numpy()).any():
                raise InputError(
                    f"{column.cite(differs)}, a date that is ambiguous, since no value shows which number is the day "
                    f'and which the month or year: set date_format to "{form}" or "{other_form}"'
                )
        return ((moments - pd.Timestamp("1970-01-01", tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float)[column.codes]

    def categories(self, column: Column) -> tuple[list[str], np.ndarray]:
        """The distinct categories in order (numbers by size, then words), and each row's place among them."""
        keys = [MISSING if gap else self._key(v) for v, gap in zip(column.values, self.absent(column), strict=True)]
        spellings = defaultdict(set)
        for key, value in zip(keys, column.values, strict=True):
            spellings[key].add(value)
        if merged := [" = ".join(sorted(same)) for key, same in spellings.items() if key and len(same) > 1]:
            _refuse_case_as_meaning(column, spellings)
            self.log.warnings.append(f"column {column.name!r}: taken as one value: {listing(merged)}")
        names = sorted(spellings, key=lambda key: ((plain := _plain(key, "point")) is None, float(plain or 0), key))
        return names, pd.Index(names, dtype=object).get_indexer(keys)[column.codes]

    def required(self, option: str, name: str) -> Column:
        """A column in which no cell may be missing."""
        column = self.find(option, name)
        if (absent := self.absent(column)[column.codes] if column.floats is None else np.isnan(column.floats)).any():
            raise InputError(
                f"{column.cite_rows(absent)}, but a {option.removesuffix('_column')} cannot be missing (rows affected: "
                f"{absent.sum():,}). Fill in or delete those rows or, if this is a "
                "real value, set missing to a list without it"
            )
        return column

    def _key(self, value: str) -> str:
        """`Yes` is `yes` and `1.0` is `1`, but the codes `007` and `250.10` keep their zeros."""
        plain = _plain(value, self.decimal)
        if plain is None or re.match("0[0-9]", plain):
            return value.casefold()
        number = Decimal(plain)
        return f"{number.to_integral_value():f}" if number == number.to_integral_value() else plain


def check_cells(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"it has {cells:,} cells or more, and the limit is {MAX_CELLS:,}: use fewer rows, or npz")


def plain_numbers(cells: pd.Series) -> bool:
    """Whether pandas has read every cell as a number that needs no further check."""
    return str(cells.dtype).lower() in ("float64", "int64") and not (cells.abs() > _LARGEST).any()


def is_number(value: str) -> bool:
    """With either decimal mark."""
    return bool(NUMBERS["point"].fullmatch(value) or NUMBERS["comma"].fullmatch(value))


def no_such_column(option: str, name: str, names: Sequence[str]) -> InputError:
    by_key = {name_key(known): known for known in names}
    nearest = get_close_matches(name_key(name), by_key, n=1)
    hint = f" Did you mean {by_key[nearest[0]]!r}?" if nearest else ""
    return InputError(f"{option}: there is no column {name!r}.{hint} The columns are {listing(names, 60)}")


def decimal_evidence(columns: Iterable[Column]) -> dict[str, str]:
    """For each decimal mark, a cell that can be read with it alone."""
    evidence: dict[str, str] = {}
    for column in columns:
        point, comma = map(column.matching, NUMBERS.values())
        if 2 * (point | comma).sum() >= column.matching(re.compile(".*[0-9].*")).sum():
            for decimal, only in (("point", point & ~comma), ("comma", comma & ~point)):
                if only.any():
                    evidence.setdefault(decimal, column.cite(only))
    return evidence


def detect_decimal(columns: Sequence[Column], prefers_point: bool) -> str:
    """One mark for the whole file, since `12,5` in one column settles what `1,234` means in another."""
    if len(evidence := decimal_evidence(columns)) > 1:
        raise InputError(
            f"it mixes decimal marks: {evidence['point']}, but {evidence['comma']}. "
            "Use one mark, or list a column that is not a quantity under categorical"
        )
    for column in () if evidence else columns:
        unclear = column.numeric & column.matching(re.compile(".*,.*" if prefers_point else ".*[,.].*"))
        if unclear.any() and 2 * column.numeric.sum() >= column.matching(re.compile(".*[0-9].*")).sum():
            raise InputError(
                f"{column.cite(unclear)}, where the mark could be decimal or separate thousands: "
                "set decimal to point or to comma"
            )
    return next(iter(evidence), "point")


def _refuse_case_as_meaning(column: Column, spellings: dict[str, set[str]]) -> None:
    """`AA` and `Aa` are two genotypes. Unlike a slip of the hand, each is common."""
    rows = pd.Series(np.bincount(column.codes)).groupby(column.values).sum()
    for same in (same for key, same in spellings.items() if re.fullmatch("(?!no|ok)[a-z]{1,2}", key)):
        if len(common := [each for each in sorted(same) if rows[each] > max(1, rows[[*same]].sum() / 5)]) > 1:
            raise InputError(
                f"column {column.name!r} holds {listing(common)}, which differ only in case, and may be one value or "
                "several: spell them alike, or give them names that differ in more"
            )


def _date_readings(values: pd.Series, given: Sequence[str]) -> list[tuple[str, pd.Series]]:
    """The format that fits the most values, with its reading. A second means that day and month could be swapped."""
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(v.split()[0], first) for v in values.dropna()[:20] for first in (True, False)]
    guessed = [form + time for form in guesses if form and not given for time in _TIMES]
    formats = dict.fromkeys([*given, *_ONE_READING, *guessed])
    readings = []
    for form in formats:
        readings.append((form, moments := pd.to_datetime(values, format=form, errors="coerce", utc=True)))
        if form not in guessed and moments.count() == values.count():
            break
    most = max(moments.count() for _, moments in readings)
    best = [(form, moments) for form, moments in readings if moments.count() == most]
    return best[:1] if given or best[0][0] in _ONE_READING else best


def _plain(value: str, decimal: str) -> str | None:
    """`1.234,5` as `1234.5`; None for what is not a number."""
    return value.translate(_TO_PLAIN[decimal]) if NUMBERS[decimal].fullmatch(value) else None
