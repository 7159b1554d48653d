"""Each row's label, and its side of the split, its group and its client."""

import filecmp
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data import holdout
from fl_core.material.data.base import EVERY_ROW, Dataset, Files, RowChoice
from fl_core.material.data.labels import AS_A_QUANTITY, log_classes, refuse_multi_label, target_figures
from fl_core.material.data.reading import listing
from fl_core.material.data.table._columns import NUMBERS, RawTable, is_number
from fl_core.material.data.table._options import TableFile, name_key
from fl_core.material.files import blaming, files_in


class Rows:
    """Without a label, as in text for next-token prediction, every row is of class 0."""

    def __init__(self, options: TableFile, raw: RawTable, continuous: bool) -> None:
        self._options, self._raw, self._continuous = options, raw, continuous
        self._classes: list[str] = []
        strata = np.zeros(raw.length, dtype=int)
        if options.label_column and not continuous:
            self._classes, strata = self._numbered(options.label_column)
        self._groups = raw.categories(raw.required("group", options.group))[1] if options.group is not None else None
        held_out = self._held_out(strata) if options.test_path is None else np.zeros(len(strata), dtype=bool)
        self.train, self.test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        self._labels = _quantities(options, raw) if continuous else strata
        self._mean, self._scale = self._figures(EVERY_ROW)

    def fitted(self, chosen: RowChoice) -> Self:
        """With a quantity scaled by those of the training rows alone."""
        rows = copy(self)
        rows._mean, rows._scale = self._figures(chosen)
        return rows

    def dataset(self, x_train: np.ndarray, x_test: np.ndarray, test: RawTable | None, **facts: Any) -> Dataset:
        """`test` is the separate file that `x_test` is from, if there is one."""
        groups = None if self._groups is None else np.unique(self._groups[self.train], return_inverse=True)[1]
        y = (self._labels - self._mean) / self._scale if self._continuous else self._labels
        facts |= {"continuous": self._continuous, "target_scale": self._scale, "class_names": (*self._classes,) or None}
        y_test = self.labels_of(self._options, test) if test else y[self.test]
        return Dataset(x_train, y[self.train], x_test, y_test, self._owners(), groups, **facts)

    def labels_of(self, options: TableFile, raw: RawTable) -> np.ndarray:
        """Those of another table, with the class numbers or the scale of this one."""
        if self._continuous:
            return ((_quantities(options, raw) - self._mean) / self._scale).astype(np.float32)
        if options.label_column is None:
            return np.zeros(raw.length, dtype=int)
        names, codes = raw.categories(column := raw.required("label", options.label_column))
        numbers = {name: number for number, name in enumerate(self._classes)}
        if ((labels := np.array([numbers.get(name, -1) for name in names])[codes]) < 0).any():
            raise InputError(
                f"{column.cite_rows(labels < 0)}, which is not a class of the main table. "
                f"Those are {listing(self._classes)}"
            )
        return labels

    def check_test(self, test: RawTable) -> None:
        """A separate test file has only classes that training has, and none of its groups."""
        self.labels_of(self._options, test)
        if (group := self._options.group) is not None and name_key(group) in test.columns:
            trained, tested = (set(each.categories(each.required("group", group))[0]) for each in (self._raw, test))
            if both := sorted(trained & tested):
                raise InputError(
                    f"group = {group!r} has {listing(both)} in both files, so the test set would not be unseen: "
                    "keep each group in one file"
                )

    def _held_out(self, strata: np.ndarray) -> np.ndarray:
        options, rng = self._options, np.random.default_rng(self._options.split_seed)
        if self._groups is None:
            held_out = holdout.by_class(strata, options.test_fraction, rng)
        else:
            lone = np.bincount(strata)[strata] == 1
            held_out = holdout.by_group(self._groups, options.test_fraction, rng)
            held_out &= ~np.isin(self._groups, self._groups[lone])
            for side, rows in (("training", ~held_out), ("test", held_out | lone)):
                if absent := [self._classes[number] for number in np.setdiff1d(strata, strata[rows])]:
                    raise InputError(
                        f"group = {options.group!r} leaves no {side} row of class {listing(absent)}: "
                        "change test_fraction or split_seed, or use smaller groups"
                    )
        if not held_out.any():
            raise InputError("it has too few rows to hold any out for the test set")
        return held_out

    def _figures(self, chosen: RowChoice) -> tuple[float, float]:
        return target_figures(self._labels[self.train[chosen]], self._raw.log) if self._continuous else (0.0, 1.0)

    def _numbered(self, name: str) -> tuple[list[str], np.ndarray]:
        classes, labels = self._raw.categories(column := self._raw.required("label", name))
        if len(classes) < 2:
            raise InputError(f"label: column {column.name!r} holds only {classes[0]!r}, and two classes are needed")
        refuse_multi_label(classes)
        if (lone := np.bincount(labels)[labels] == 1).any():
            only = f"{column.cite_rows(lone)}, the only row of that class"
            if not self._options.single_row_classes:
                hint = f" {AS_A_QUANTITY}." * (2 * sum(any(map(str.isdigit, each)) for each in classes) > len(classes))
                raise InputError(
                    f"{only}.{hint} If it is no typo, header or total, set single_row_classes: true to train on it. "
                    f"The classes are {listing(classes)}"
                )
            untested = ", and never tested" * (self._options.test_path is None)
            self._raw.log.warnings.append(f"{only}. Such classes ({lone.sum():,}) are trained on{untested}")
        plain = [each.replace(",", ".") for each in classes]
        numeric = all(each.count(".") < 2 and set(each) <= set("0123456789.-") and is_number(each) for each in plain)
        log_classes(classes, labels, np.sort(np.array(plain, dtype=float)) if numeric else None, self._raw.log)
        return classes, labels

    def _owners(self) -> np.ndarray | None:
        if self._options.client_column is None:
            return None
        names, codes = self._raw.categories(self._raw.required("client_column", self._options.client_column))
        present, owners = np.unique(codes[self.train], return_inverse=True)
        self._raw.log.notes.append(f"{len(present):,} clients, in order: {listing([names[c] for c in present], 50)}")
        if absent := [names[code] for code in np.setdiff1d(codes, present)]:
            self._raw.log.warnings.append(f"not clients, since all their rows are in the test set: {listing(absent)}")
        return owners


def find_test(name: str, main_path: Path, files: Files, folder: bool = False) -> Path:
    with blaming("test_path"):
        path = files.find(name, folder=folder)
        if _share_a_file(main_path, path):
            raise InputError(
                f"{path} holds the main file again, so the model would be tested on its training rows. "
                "Leave test_path out to hold out a share of them"
            )
    return path


def check_foreign(main: TableFile, other: TableFile, files: Files, set_by_main: tuple[str, ...]) -> None:
    main_path, path = files.find(main.path, folder=True), files.find(other.path, folder=True)
    if path.resolve().is_relative_to(main_path.resolve()) or filecmp.cmp(main_path, path, shallow=False):
        raise InputError(
            f"public_dataset: {path} is the main table again, so the server would hold the test rows. "
            "Leave public_dataset out to draw the public set from the training rows"
        )
    if main.test_path is not None and _share_a_file(files.find(main.test_path, folder=True), path):
        raise InputError(f"public_dataset: {path} is the test file again, so the server would hold the test rows")
    if other.test_path is not None:
        raise InputError("public_dataset: test_path would have no effect, since a public set has no test rows")
    for option, value in other.changed().items():
        if option in (*set_by_main, "test_fraction", "split_seed") and value != getattr(main, option):
            raise InputError(
                f"public_dataset: {option} would have no effect, since all of its rows are used and are "
                "encoded like the main table's"
            )


def _share_a_file(first: Path, second: Path) -> bool:
    """By content. Either may be a folder."""
    ours, theirs = ([*files_in(path).values()] if path.is_dir() else [path] for path in (first, second))
    return any(filecmp.cmp(one, other, shallow=False) for one in ours for other in theirs)


def _quantities(options: TableFile, raw: RawTable) -> np.ndarray:
    if options.label_column is None:
        raise InputError("task: regression needs the option label, the column with the quantity to predict")
    column = raw.required("label", options.label_column)
    if (words := ~column.matching(NUMBERS[raw.decimal])).any():
        raise InputError(f"{column.cite(words)}, but task: regression needs a number (with a decimal {raw.decimal})")
    return raw.numbers(column)
