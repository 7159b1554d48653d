"""The formats in which a column of dates can be read."""

from collections.abc import Iterable, Sequence
from itertools import product

import pandas as pd

_ONE_READING = ("ISO8601", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_ORDERS = ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_ANY_ORDER = [order.replace("/", mark) + time for mark, order, time in product("/-.", _ORDERS, _TIMES)]


def readings(values: pd.Series, given: Sequence[str]) -> dict[str, pd.Series]:
    """By format, the readings that fit the most values. More than one means that the order of day and month is open."""
    first = dict([*_fullest(values, (*given, *_ONE_READING)).items()][:1])
    if given or any(each.count() == values.count() for each in first.values()):
        return first
    return _fullest(values, [*first, *_fullest(values.dropna()[:1], _ANY_ORDER)])


def _fullest(values: pd.Series, formats: Iterable[str]) -> dict[str, pd.Series]:
    tries = {form: pd.to_datetime(values, format=form, errors="coerce", utc=True) for form in formats}
    most = max(each.count() for each in tries.values())
    return {form: each for form, each in tries.items() if each.count() == most}
