"""The steps from a file to a `Dataset`, and the log of what was decided on the way."""

import filecmp
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.base import Dataset, Files
from fl_core.material.data.table import _holdout
from fl_core.material.data.table._cells import CellReader, detect_decimal
from fl_core.material.data.table._decoding import decoded, unpacked
from fl_core.material.data.table._delimited import read_delimited
from fl_core.material.data.table._features import Categories, Encoder, Numbers, Words
from fl_core.material.data.table._kinds import infer_kind
from fl_core.material.data.table._labels import match_classes, number_classes, refuse_data_as_header
from fl_core.material.data.table._options import TableOptions
from fl_core.material.data.table._parquet import read_parquet
from fl_core.material.data.table._raw import Column, RawTable, ReadingLog, listing, name_key

MAX_FEATURE_BYTES = 4 * 2**30
_SET_BY_THE_MAIN_TABLE = ("vocabulary", "max_categories", "test_fraction", "split_seed")
_log = logging.getLogger("fl_core")


@dataclass(frozen=True)
class _Fitted:
    raw: RawTable
    cells: CellReader
    classes: list[str]
    labels: np.ndarray
    groups: np.ndarray | None
    train: np.ndarray
    test: np.ndarray
    encoders: dict[str, Encoder]


def load(table: TableOptions, files: Files) -> Dataset:
    path, log = files.find(table.path), ReadingLog()
    with _blaming(path):
        fitted = _fit(table, path, log)
        train, test = fitted.train, fitted.test
        x_train, x_test = _encode(fitted.encoders, fitted.raw, fitted.cells, [train, test], log)
        owners = _owners(table, fitted, log)
        groups = None if fitted.groups is None else np.unique(fitted.groups[train], return_inverse=True)[1]
        data = Dataset(x_train, fitted.labels[train], x_test, fitted.labels[test], owners, groups)
    _publish(path, f"{len(train):,} training rows, {len(test):,} test rows, {data.shape[0]:,} features", log)
    return data


def load_foreign(table: TableOptions, other: TableOptions, files: Files) -> tuple[np.ndarray, np.ndarray]:
    main_path, path, log = files.find(table.path), files.find(other.path), ReadingLog()
    if filecmp.cmp(main_path, path, shallow=False):
        raise InputError(
            f"public_dataset: {path} is the main table again, so the server would hold the test rows. "
            "Leave public_dataset out to draw the public set from the training rows"
        )
    for option, value in other.changed().items():
        if option in _SET_BY_THE_MAIN_TABLE and value != getattr(table, option):
            raise InputError(
                f"public_dataset: {option} would have no effect, since all of its rows are used and are "
                "encoded like the main table's"
            )
    with _blaming(main_path):
        fitted = _fit(table, main_path, ReadingLog())
    with _blaming(path):
        raw = _read(other, path, log)
        roles = _roles(other, raw)
        for key in fitted.encoders:
            column = raw.find("the main table's features", fitted.raw.columns[key].name)
            if roles.get(key) in ("label", "drop"):
                raise InputError(f"{roles[key]}: column {column.name!r} is a feature of the main table")
        numeric = [raw.columns[key] for key, kind in fitted.encoders.items() if isinstance(kind, Numbers)]
        cells = CellReader(other.decimal or detect_decimal(numeric, raw.prefers_point), other.missing, log)
        label = raw.find("label", other.label_column)
        labels = match_classes(label, cells, fitted.classes)
        (x,) = _encode(fitted.encoders, raw, cells, [np.arange(len(labels))], log)
    unused = [each.name for key, each in raw.columns.items() if key not in fitted.encoders and each is not label]
    if unused:
        log.notes.append(f"not features of the main table: {listing(unused)}")
    _publish(path, f"{len(labels):,} rows for the public set, encoded like {main_path.name}", log)
    return x, labels


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {error}") from None


def _publish(path: Path, headline: str, log: ReadingLog) -> None:
    _log.info("%s: %s", path.name, "\n  ".join([headline, *dict.fromkeys(log.notes)]))
    for warning in dict.fromkeys(log.warnings):
        _log.warning("%s: %s", path.name, warning)


def _read(table: TableOptions, path: Path, log: ReadingLog) -> RawTable:
    content = unpacked(path)
    if content.startswith(b"PAR1\x15") or content[:4] == content[-4:] == b"PAR1":
        for option in ("columns", "delimiter", "encoding"):
            if getattr(table, option):
                raise InputError(f"{option} would have no effect on a Parquet file")
        return read_parquet(content)
    text = decoded(content, table.encoding, log)
    raw = read_delimited(text, table.label_column, table.columns, table.delimiter, log)
    if not table.columns:
        refuse_data_as_header(raw.find("label", table.label_column))
    return raw


def _roles(table: TableOptions, raw: RawTable) -> dict[str, str]:
    return {name_key(raw.find(option, name).name): option for option, name in table.named_columns()}


def _fit(table: TableOptions, path: Path, log: ReadingLog) -> _Fitted:
    raw = _read(table, path, log)
    roles = _roles(table, raw)
    maybe_numeric = [column for key, column in raw.columns.items() if roles.get(key) in (None, "numeric")]
    cells = CellReader(table.decimal or detect_decimal(maybe_numeric, raw.prefers_point), table.missing, log)
    log.notes.append(f"decimal {cells.decimal}")
    classes, labels = number_classes(raw.find("label", table.label_column), cells)
    sizes = (f"{number} = {classes[number]!r} ({rows:,})" for number, rows in enumerate(np.bincount(labels)))
    log.notes.append(f"classes (rows): {', '.join(sizes)}")

    rng = np.random.default_rng(table.split_seed)
    if table.group is None:
        groups, held_out = None, _holdout.by_class(labels, table.test_fraction, rng)
    else:
        groups = cells.required_categories(raw.find("group", table.group), "a group")[1]
        held_out = _holdout.by_group(groups, table.test_fraction, rng)
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    for side, rows in (("training", train), ("test", test)):
        if absent := [classes[number] for number in np.setdiff1d(np.arange(len(classes)), labels[rows])]:
            raise InputError(
                f"group = {table.group!r} leaves no {side} row of class {listing(absent)}: "
                "change test_fraction or split_seed, or use smaller groups"
            )
    encoders = _fit_encoders(table, raw, roles, cells, train, log)
    return _Fitted(raw, cells, classes, labels, groups, train, test, encoders)


def _fit_encoders(
    table: TableOptions, raw: RawTable, roles: dict[str, str], cells: CellReader, train: np.ndarray, log: ReadingLog
) -> dict[str, Encoder]:
    encoders, problems = {}, []
    for key, column in raw.columns.items():
        if roles.get(key) in ("label", "drop", "group", "client_column"):
            log.notes.append(f"{column.name}: {roles[key]}, not a feature")
            continue
        try:
            encoder = _fit_encoder(table, roles.get(key) or infer_kind(column, cells), column, cells, train)
        except InputError as error:
            problems.append(str(error))
            continue
        if encoder.width:
            encoders[key] = encoder
        use = f"features: {encoder.width:,}" if encoder.width else "constant in training rows, not a feature"
        log.notes.append(f"{column.name}: {encoder.summary}; {use}")
    if len(problems) > 1:
        raise InputError("\n  ".join([f"{len(problems):,} columns need a decision:", *problems[:20]]))
    if problems or not encoders:
        raise InputError(problems[0] if problems else "no column is left that varies and could be a feature")
    # By name, so that the order of the file's columns changes nothing.
    return dict(sorted(encoders.items()))


def _fit_encoder(table: TableOptions, kind: str, column: Column, cells: CellReader, train: np.ndarray) -> Encoder:
    if kind == "numeric":
        return Numbers(column, cells, train)
    if kind == "text":
        return Words(column, cells, train, table.vocabulary)
    return Categories(column, cells, train, table.max_categories)


def _encode(
    encoders: dict[str, Encoder], raw: RawTable, cells: CellReader, parts: list[np.ndarray], log: ReadingLog
) -> list[np.ndarray]:
    """For each part's rows, their features."""
    total, width = sum(map(len, parts)), sum(encoder.width for encoder in encoders.values())
    if 4 * total * width > MAX_FEATURE_BYTES:
        raise InputError(
            f"{total:,} rows of {width:,} features take {4 * total * width / 2**30:.1f} GiB, and the limit is "
            f"{MAX_FEATURE_BYTES / 2**30:g} GiB: lower vocabulary or max_categories, or drop columns"
        )
    matrices = [np.empty((len(rows), width), dtype=np.float32) for rows in parts]
    start = 0
    for key, encoder in encoders.items():
        block = encoder.encode(raw.columns[key], cells, log)
        for matrix, rows in zip(matrices, parts, strict=True):
            matrix[:, start : start + encoder.width] = block[rows]
        start += encoder.width
    return matrices


def _owners(table: TableOptions, fitted: _Fitted, log: ReadingLog) -> np.ndarray | None:
    if table.client_column is None:
        return None
    column = fitted.raw.find("client_column", table.client_column)
    names, codes = fitted.cells.required_categories(column, "a client")
    present, owners = np.unique(codes[fitted.train], return_inverse=True)
    log.notes.append(f"{len(present):,} clients, in order: {listing([names[c] for c in present], 50)}")
    if absent := [names[code] for code in np.setdiff1d(codes, present)]:
        log.warnings.append(f"not clients, since all their rows are in the test set: {listing(absent)}")
    return owners
