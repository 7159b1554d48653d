"""The steps from a table's file to a `Dataset`."""

from pathlib import Path

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.base import EVERY_ROW, Dataset, DataSource, Fit, RowChoice
from fl_core.material.data.reading import ReadingLog, listing
from fl_core.material.data.table._columns import Column, RawTable
from fl_core.material.data.table._features import Categories, Dates, Encoder, Numbers, Words
from fl_core.material.data.table._kinds import infer_kind
from fl_core.material.data.table._options import TableOptions, name_key
from fl_core.material.data.table._reading import read_table
from fl_core.material.data.table._rows import Rows, check_foreign, find_test
from fl_core.material.files import Files, blaming

MAX_FEATURE_BYTES = 4 * 2**30


def prepare(table: TableOptions, path: Path, files: Files, continuous: bool, log: ReadingLog) -> Fit:
    not_numbers = {name_key(name) for option, name in table.named_columns() if option != "numeric"}
    raw = read_table(table, path, continuous, lambda key: key not in not_numbers, log)
    every, test = Rows(table, raw, continuous), None

    def holds_numbers(key: str) -> bool:
        column = None if key in not_numbers else raw.columns.get(key)
        return column is not None and bool((column.numeric | raw.absent(column)).all())

    if table.test_path is not None:
        test_path = find_test(table.test_path, path, files)
        with blaming(f"test_path {test_path}"):
            every.check_test(test := read_table(table, test_path, continuous, holds_numbers, test=True))

    def fit(chosen: RowChoice, public: DataSource | None) -> Dataset:
        rows, encoders = every.fitted(chosen), _encoders(table, raw, every.train[chosen])
        names = tuple(raw.columns[key].name + suffix for key, each in encoders.items() for suffix in each.suffixes)
        foreign = None
        if public is not None:
            if not isinstance(public, TableOptions):
                raise InputError(f"public_dataset = {public.label} is not allowed: it must be another table")
            check_foreign(table, public, files, ("vocabulary", "max_categories"))
            with blaming(public_path := files.find(public.path)):
                other = read_table(public, public_path, continuous, lambda key: type(encoders.get(key)) is Numbers)
                labels = rows.labels_of(public, other)
                foreign = _encode_foreign(encoders, raw, other), labels
            if chosen is EVERY_ROW:
                other.log.publish(public_path, f"{len(labels):,} rows for the public set, encoded like {path.name}")
        x_train, x_test = _encode(encoders, raw, [rows.train, rows.test])
        if test:
            with blaming(f"test_path {test_path}"):
                x_test = _encode_foreign(encoders, raw, test)
            if chosen is EVERY_ROW and public is None:
                test.log.publish(test_path, f"{len(x_test):,} rows for the test set, encoded like {path.name}")
        return rows.dataset(x_train, x_test, test, names=names, foreign=foreign, refit=fit)

    return fit


def _encoders(table: TableOptions, raw: RawTable, train: np.ndarray) -> dict[str, Encoder]:
    encoders, problems = {}, []
    for key, column in raw.columns.items():
        if (role := raw.roles.get(key)) in ("label", "drop", "group", "client_column"):
            raw.log.notes.append(f"{column.name}: {role}, not a feature")
            continue
        try:
            encoder = _encoder(table, role or infer_kind(column, raw, table.max_categories), column, raw, train)
        except InputError as error:
            problems.append(str(error))
            continue
        if encoder.width:
            encoders[key] = encoder
        use = f"features: {encoder.width:,}" if encoder.width else "constant in training rows, not a feature"
        raw.log.notes.append(f"{column.name}: {encoder.summary}; {use}")
    if len(problems) > 1:
        raise InputError("\n  ".join([f"{len(problems):,} columns need a decision:", *problems[:20]]))
    if problems or not encoders:
        raise InputError(problems[0] if problems else "no column is left that varies and could be a feature")
    return dict(sorted(encoders.items()))  # by name, so that the order of the columns changes nothing


def _encoder(table: TableOptions, kind: str, column: Column, raw: RawTable, train: np.ndarray) -> Encoder:
    if kind in ("numeric", "dates"):
        return (Numbers if kind == "numeric" else Dates)(column, raw, train)
    if kind == "text":
        return Words(column, raw, train, table.vocabulary)
    return Categories(column, raw, train, table.max_categories)


def _encode_foreign(encoders: dict[str, Encoder], main: RawTable, raw: RawTable) -> np.ndarray:
    for key in encoders:
        column = raw.find("the main table's features", main.columns[key].name)
        if raw.roles.get(key) in ("label", "drop"):
            raise InputError(f"{raw.roles[key]}: column {column.name!r} is a feature of the main table")
    if unused := [c.name for key, c in raw.columns.items() if key not in encoders and raw.roles.get(key) != "label"]:
        raw.log.notes.append(f"not features of the main table: {listing(unused)}")
    return _encode(encoders, raw, [np.arange(raw.length)])[0]


def _encode(encoders: dict[str, Encoder], raw: RawTable, parts: list[np.ndarray]) -> list[np.ndarray]:
    """For each part's rows, their features."""
    total, width = sum(map(len, parts)), sum(encoder.width for encoder in encoders.values())
    if 4 * total * width > MAX_FEATURE_BYTES:
        raise InputError(
            f"{total:,} rows of {width:,} features take {4 * total * width / 2**30:.1f} GiB, and the limit is "
            f"{MAX_FEATURE_BYTES / 2**30:g} GiB: lower vocabulary or max_categories, or drop columns"
        )
    matrices, start = [np.empty((len(rows), width), dtype=np.float32) for rows in parts], 0
    for key, encoder in encoders.items():
        block = encoder.encode(raw.columns[key], raw)
        for matrix, rows in zip(matrices, parts, strict=True):
            matrix[:, start : start + encoder.width] = block.take(rows, axis=0)
        start += encoder.width
    return matrices
