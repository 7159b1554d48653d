"""One label for each sample: a class or a quantity."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.reading import ReadingLog, listing

AS_A_QUANTITY = "If the label is a quantity, set task: regression"
MULTI_LABEL = "multi-label targets are not supported, so give each sample one label"
_MOST_SCORES = 20  # More whole numbers than this are classes only if they are counted from 0 or 1.
_HALF_OR_INTERVAL = re.compile(r"\d+,5|\(.*\]|\[.*\)")


def one_each(y: np.ndarray, samples: int, continuous: bool) -> np.ndarray:
    """From a vector, a column, a row, or one-hot rows."""
    if y.ndim == 1 or y.size == samples:
        y = y.ravel()
        if continuous and not (y.dtype.kind in "iubf" and np.isfinite(y).all()):
            raise InputError("task: regression needs a finite number as the label of every sample")
        return y.astype(np.float64) if continuous else y
    problem = f"labels have shape {y.shape} for {samples:,} samples"
    if y.ndim != 2 or len(y) != samples:
        raise InputError(f"{problem}: give one label for each sample, not for each pixel or step")
    if continuous:
        raise InputError(f"{problem}, but task: regression predicts one quantity, not several: keep one column")
    if y.dtype.kind in "iubf" and y.min() >= 0 and np.allclose(y.sum(axis=1), 1, atol=0.01):
        if not np.isin(y, (0, 1)).all():
            raise InputError(f"{problem}, and are soft: probabilities are not supported, so save each row's argmax")
        return y.argmax(axis=1)
    raise InputError(f"{problem}, and are not one-hot, since a row holds several labels or none: {MULTI_LABEL}")


def classes_of(y_train: np.ndarray, y_test: np.ndarray) -> np.ndarray:
    """Labels such as 1..C, ±1 or words become 0..C−1, in this order."""
    trained, tested = np.unique(y_train), np.unique(y_test)
    classes = np.union1d(trained, tested)
    if classes.dtype.kind == "f" and not (np.isfinite(classes).all() and (classes % 1 == 0).all()):
        raise InputError(f"labels must be classes, but some are fractions or not finite. {AS_A_QUANTITY}")
    if len(classes) > len(y_train):
        raise InputError(f"its {len(classes):,} classes outnumber its training samples. {AS_A_QUANTITY}")
    disjoint = len(classes) == len(trained) + len(tested) or (trained.dtype.kind in "US") != (tested.dtype.kind in "US")
    if disjoint or len(trained) == len(tested) < len(classes) <= len(y_test) // 2:
        raise InputError(
            f"the training labels are {listing(trained.tolist())}, but the test labels {listing(tested.tolist())}: "
            "name the classes alike in both"
        )
    if classes.dtype.kind in "if" and classes[0] < 0 <= classes[1] < classes[-1] and classes[0] not in tested:
        raise InputError(f"no test sample has the label {classes[0]:g}, so it seems to mean unlabelled: remove those")
    if classes.dtype.kind in "US":
        refuse_multi_label(classes.astype(str).tolist())
    return classes


def refuse_multi_label(classes: Sequence[str]) -> None:
    """`a;b` is two labels where other cells show `a` or `b` as labels of their own."""
    lists = {name: re.split(r" *[;|,] *", re.sub(r"""[][{}()'"]""", "", name).strip()) for name in classes}
    places = defaultdict(set)
    for parts in lists.values():
        for position, part in enumerate(parts):
            places[part].add((position, len(parts)))
    # Commas and spaces also stand within names, so they need more evidence.
    listed = [
        name
        for name, parts in lists.items()
        if parts[1:] and sum(len(places[part]) > 1 for part in parts if part) > ("," in name)
    ]
    words = {name: re.findall(r"[^ +/&]+", " ".join(parts)) for name, parts in lists.items()}
    joined = [name for name, own in words.items() if own[1:] and all((0, 1) in places[word] for word in own)]
    for name in listed + (joined if 10 * len(joined) > len(classes) else []):
        if not _HALF_OR_INTERVAL.fullmatch(name):
            raise InputError(f"the label {name!r} lists several classes: {MULTI_LABEL}. If it is one class, rename it")


def log_classes(names: Sequence[object], labels: np.ndarray, values: np.ndarray | None, log: ReadingLog) -> None:
    """`values` are the classes as numbers, in order, if that is what they are."""
    sizes = [f"{number} = {names[number]!r} ({rows:,})" for number, rows in enumerate(np.bincount(labels)[:200])]
    log.notes.append(f"classes (rows): {', '.join(sizes)}{', ...' * (len(names) > len(sizes))}")
    if values is not None:
        counted = values[0] in (0, 1) and values[-1] < 2 * len(values)
        if (values % 1).any() or (len(values) > _MOST_SCORES and not counted):
            log.warnings.append(
                f"each of the label's {len(values):,} values, from {values[0]:g} to {values[-1]:g}, is taken "
                f"as a class. {AS_A_QUANTITY}"
            )


def target_figures(y_train: np.ndarray, log: ReadingLog) -> tuple[float, float]:
    """What to subtract from labels that are quantities, and what to divide them by."""
    if not np.ptp(y_train):
        raise InputError(f"the label is {y_train[0]:g} in every training row, so there is nothing to predict")
    mean, scale = float(y_train.mean()), float(y_train.std())
    log.notes.append(f"label: a quantity with mean {mean:g} and standard deviation {scale:g}")
    return mean, scale
