"""What the folders above a picture say: its side of the split, its class and its site."""

import re
from dataclasses import dataclass
from pathlib import Path

from fl_core.ground.errors import InputError
from fl_core.material.data.reading import ReadingLog, listing

_TRAIN = ("train", "training", "trn")
# The first that exists is the test set.
_TEST = ("test", "testing", "val", "valid", "validation", "tst", "eval", "evaluation", "holdout", "dev")
_SITE = re.compile(r"(?i:site|client|hospital|clinic|institution|cent(er|re)|lab|batch)([\W_].*|\d+|[A-Z])")
_NOT_CLASSES = {"image", "images", "imgs", "mask", "masks", "labels", "annotations"}

Folders = dict[Path, list[str]]
"""For each picture, the names of the folders above it, from the outside in."""


@dataclass(frozen=True)
class Picture:
    path: Path
    label: str
    site: str
    """The other folders above it, if any."""


def arranged(folders: Folders, class_level: int | None, log: ReadingLog) -> tuple[list[Picture], list[Picture]]:
    """The pictures for training and those of a test folder, each in order of class."""
    train, test = _split(folders, log)
    folders = train | test
    while len({tuple(names[:1]) for names in folders.values()}) == 1 and all(names[1:] for names in folders.values()):
        folders = {path: names[1:] for path, names in folders.items()}  # one folder wraps them all
    train, test = ({path: folders[path] for path in half} for half in (train, test))
    level = class_level - 1 if class_level else _class_level(train)
    depth = max([1, *map(len, test.values())])  # The sites often share one test folder.
    return _pictures(train, level), _pictures(test, min(level, depth - 1))


def _pictures(folders: Folders, level: int) -> list[Picture]:
    if loose := [path for path, names in folders.items() if len(names) <= level]:
        raise InputError(f"{loose[0]} is in no subfolder of a class: give each class a folder, and move or delete it")
    if folders and {name.lower() for name in _names(folders, level)} <= _NOT_CLASSES:
        raise InputError(f"{listing(_names(folders, level))} are no classes: give each class a folder of pictures")
    found = [
        Picture(path, names[level], "/".join(names[:level] + names[level + 1 :])) for path, names in folders.items()
    ]
    return sorted(found, key=lambda each: f"{each.label}/")


def _split(folders: Folders, log: ReadingLog) -> tuple[Folders, Folders]:
    """By the first level that has a training folder, which then leaves the names."""
    for level in range(max(map(len, folders.values()))):
        names = _names(folders, level)
        train, test = _named(names, _TRAIN), _named(names, _TEST)
        others = [name for name in names if not _named([name], _TRAIN + _TEST)]
        if not train or not (test or train[0].lower() in _TRAIN):
            continue
        if others and not _stands_out(folders, level, train[0], test, others):
            continue
        if len(train) > 1 and train[0].lower() not in _TRAIN:
            raise InputError(f"each of {listing(train)} could be the training folder: name one of them train")
        used = train[:1] + test[:1]
        if unused := sorted({"/".join(each[: level + 1]) for each in folders.values() if _at(each, level) not in used}):
            log.warnings.append(f"not used, beside {' and '.join(used)}: {listing(unused)}")
        return _within(folders, level, train[0]), _within(folders, level, test[0]) if test else {}
    return folders, {}


def _stands_out(folders: Folders, level: int, train: str, test: list[str], others: list[str]) -> bool:
    """Whether `train` is the training folder, and not a class beside `car` and `ship`."""
    inner = set(_names({path: each for path, each in folders.items() if _at(each, level) == train}, level + 1))
    if test:
        return bool(inner) and (train.lower() in _TRAIN or len(others) == 1)
    beside = _names({path: each for path, each in folders.items() if _at(each, level) in others}, level + 1)
    if inner and beside and inner.isdisjoint(beside):
        raise InputError(
            f"{train!r} could be the training folder or a class, since {listing(others)} beside it is no test folder "
            "and has folders too: set path to the training folder, or rename the class"
        )
    return bool(inner) and not beside


def _named(names: list[str], words: tuple[str, ...]) -> list[str]:
    """Those that are one of the words, and then those such as `TrainSet` or `seg_train`, in the order of the words."""
    exact = [name for word in words for name in names if name.lower() == word]
    parts = {name: re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()) for name in names}
    forms = ("", "s", "set", "data", "images")
    near = [name for word in words for name in names if any(word + form in parts[name] for form in forms)]
    return list(dict.fromkeys(exact + near))


def _within(folders: Folders, level: int, name: str) -> Folders:
    """Unpacking often doubles a folder, as in `train/train`."""
    inside = {path: names for path, names in folders.items() if _at(names, level) == name}
    end = level + 1 + all(_at(names, level + 1) == name and names[level + 2 :] for names in inside.values())
    return {path: names[:level] + names[end:] for path, names in inside.items()}


def _class_level(folders: Folders) -> int:
    """The outermost, unless it holds sites, or the same names recur further in."""
    levels = [_names(folders, level) for level in range(max(map(len, folders.values())))]
    possible = [level for level, names in enumerate(levels) if len(names) > 1 and not all(map(_SITE.fullmatch, names))]
    outer, *deeper = possible or [0]
    for level in deeper:
        if len({(names[outer], names[level]) for names in folders.values() if names[level:]}) > len(levels[level]):
            raise InputError(
                f"the folders {listing(levels[outer])} hold folders of the same names, {listing(levels[level])}, and "
                f"either could be the classes: set class_level to {outer + 1} (the outer) or {level + 1} (the inner)"
            )
    return outer


def _names(folders: Folders, level: int) -> list[str]:
    return sorted({names[level] for names in folders.values() if names[level:]})


def _at(names: list[str], level: int) -> str | None:
    return names[level] if names[level:] else None
