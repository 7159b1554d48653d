"""Whether a column holds numbers, dates or categories. Where that would be a guess, the user is asked."""

import re
import unicodedata
from collections import Counter

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.table._columns import DECORATED, Column, RawTable

_ENOUGH_ROWS = 20  # Fewer rows are often all different by chance.
_FEW_CODES = 30  # By default, as many categories as this each keep a feature of their own.
_IDENTIFIER_NAME = re.compile(r"(?i:(?:^|[ _.-])(?:id|nbr|key|index|code|zip))$|[a-z](?:Id|ID)$")
_DATE_OR_TIME = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d))(?:[ T].*)?|\d\d?:\d\d.*"
    r"|\d\d?[ -][^\W\d]{3,9}\.?[ -]\d{2,4}|[^\W\d]{3,9}\.? \d\d?, \d{4}"
)
_CURRENCY = re.compile(
    r"(?i:usd|eur|gbp|jpy|cny|rmb|inr|chf|cad|aud|nzd|hkd|sgd|sek|nok|dkk|pln|czk|huf|rub|uah|try|brl|mxn|zar|krw"
    r"|idr|myr|thb|php|vnd|pkr|ngn|kes|aed|sar|ils|rs|rp|kr|fr|zł)\.?|[~≈]"
)
_CODE = re.compile(r"[^\W\d][\w-]*\d")  # V57, site_12
_RANGE = re.compile(r"\W?\d[\d.]* ?(?:[-–,]|to) ?\d[\d.]*\W?")  # [10-20)


def infer_kind(column: Column, raw: RawTable, most_categories: int) -> str:
    """`numeric`, `dates` or `categorical`, like the options that would say so."""
    present = ~raw.absent(column)
    rows = np.bincount(column.codes, minlength=len(present))

    def mostly(marked: np.ndarray) -> bool:
        return bool(
            2 * (marked & present).sum() > present.sum() or 2 * rows[marked & present].sum() > rows[present].sum()
        )

    if re.fullmatch(r"unnamed(_|: )\d+", column.name, re.IGNORECASE):
        raise InputError(
            f"{column.cite(present)}, but has no name in the header, like a saved row index: "
            "name it, or list it under drop"
        )
    if column.floats is not None or mostly(column.numeric):
        _refuse_codes(column, raw.numbers(column))
        return "numeric"
    if mostly(column.matching(_DATE_OR_TIME)):
        return "dates"
    units = present & [*map(_has_unit, column.values)]
    alike = _alike_but_for_digits(column, present)
    identifier = rows[present].sum() >= _ENOUGH_ROWS and 2 * present.sum() > rows[present].sum()
    if units.any() and mostly(units | column.numeric):
        raise _decorated(column.cite(units))
    if identifier:
        raise InputError(
            f"{column.cite(present)}, one of {present.sum():,} different values in {len(column.codes):,} rows, "
            "like an identifier or free text: list it under drop, text, categorical or numeric, or make it the group"
        )
    if mostly(alike & ~column.matching(_CODE) & ~column.matching(_RANGE)) and alike.sum() > max(
        most_categories, _FEW_CODES
    ):
        raise _decorated(column.cite(alike))
    if mostly(codes := alike & ~column.matching(_RANGE)) and codes.sum() > 2:
        raw.log.warnings.append(
            f"{column.cite(codes)}, which is taken as a category. List the column under categorical to confirm "
            "that, or under numeric to read the number in it"
        )
    return "categorical"


def _has_unit(value: str) -> bool:
    """`USD 37`, `₹37` and `37 years`, but not `ward 3`, `V57`, `>200` or `[0-10)`."""
    if not (found := DECORATED.fullmatch(value)):
        return False
    before, after = found["before"].strip(" (<>≤≥"), found["after"].strip(" )")
    currency = _CURRENCY.fullmatch(before) or any(unicodedata.category(sign) == "Sc" for sign in before + after)
    return bool(currency or (not before and re.search(r"[^\W_]|[%‰°\"']", after)))


def _alike_but_for_digits(column: Column, present: np.ndarray) -> np.ndarray:
    """The values of the three commonest patterns, such as `R#` or `#h #m`."""
    patterns = [re.sub(r"[-+−]?\d+(?:[.,]\d+)*", "\0", value.casefold()) for value in column.values]
    counts = Counter(pattern for pattern, known in zip(patterns, present, strict=True) if known and "\0" in pattern)
    common = {pattern for pattern, count in counts.most_common(3) if count > 1}
    return present & [pattern in common for pattern in patterns]


def _decorated(cell: str) -> InputError:
    return InputError(
        f"{cell}, which looks like a number with a unit: list the column under numeric to read the number in it, "
        "or under dates, categorical or drop"
    )


def _refuse_codes(column: Column, numbers: np.ndarray) -> None:
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers) or (numbers != np.floor(numbers)).any():
        return
    distinct = len(np.unique(numbers))
    if (padded := column.matching(re.compile(r"0\d+"))).any():
        sign = f"{column.cite(padded)}, with a leading zero,"
    elif _IDENTIFIER_NAME.search(column.name):
        sign = f"column {column.name!r} holds {distinct:,} different whole numbers and is named"
    elif distinct == len(numbers) >= _ENOUGH_ROWS and ((np.diff(numbers) > 0).all() or np.ptp(numbers) < distinct):
        sign = f"column {column.name!r} has another whole number in each row, in order or without gaps,"
    else:
        return
    raise InputError(
        f"{sign} like an identifier or a code: list it under drop, categorical or numeric, or make it the group"
    )
