"""LEAF's JSON files, in which every sample belongs to a user."""

import json
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data import holdout
from fl_core.material.data.arrays import Arrays, ArraySource
from fl_core.material.data.axes import channels_first
from fl_core.material.data.base import EVERY_ROW, RowChoice
from fl_core.material.data.labels import MULTI_LABEL
from fl_core.material.data.reading import ReadingLog, listing, refuse_idle, unpacked
from fl_core.material.data.tokenizers import BUILT_IN, fit_tokenizer, padded_ids, tokenizer_contents
from fl_core.material.files import Files, blaming, files_in

_LAYOUT = '{"users": [...], "num_samples": [...], "user_data": {USER: {"x": [...], "y": [...]}}}'
_MOST_TOKENS = 512  # where `length` is not given


@dataclass(frozen=True)
class _User:
    name: str
    x: np.ndarray
    """Numbers, or one text for each sample."""
    y: list[Any]
    tokenizer: str | None = None
    """The one that suits its texts."""


@register("leaf")
class Leaf(ArraySource):
    """A data set in the JSON layout of LEAF (Caldas et al., 2018). With `partition: column`, each user is a client.

    Samples are lists of numbers, or text, which becomes token ids. A file may have up to 1 GiB.
    """

    path: str = Field(description="a JSON file, a folder of them, or a folder with train and test folders")
    shape: tuple[PositiveInt, ...] = Field(default=(), description="of a numeric sample, such as [1, 28, 28]")
    tokenizer: str | None = Field(
        default=None, description="characters, words, or a Hugging Face name or folder; default by the samples' form"
    )
    length: int | None = Field(default=None, ge=2, description="the tokens in a text; default the longest, up to 512")
    vocabulary: int = Field(default=10_000, ge=3, description="the most ids for characters or words")
    test_fraction: float = Field(default=0.2, gt=0, lt=1, description="of each user's samples, without a test folder")
    split_seed: int = Field(default=0, ge=0, description="picks that test set; a trial's seed does not")

    def locate(self, files: Files) -> Path:
        return files.find(self.path, folder=True)

    def contents(self, files: Files) -> dict[str, Path | dict[str, Path]]:
        train, test = _json_files(self.locate(files))
        return {self.path: train | test, **tokenizer_contents(self.tokenizer, files)}

    def read(self, path: Path, files: Files, log: ReadingLog) -> Arrays:
        train, test = (_users(half, path, log) for half in _json_files(path))
        users = train + test
        names = sorted({user.name for user in train})
        numbers = {name: number for number, name in enumerate(names)}
        owners = np.repeat([numbers.get(user.name, -1) for user in users], [len(user.y) for user in users])
        held_out = np.arange(len(owners)) >= sum(len(user.y) for user in train)
        corrections = set()
        if test:
            refuse_idle(self, "the test set has a folder of its own", "test_fraction", "split_seed")
        else:
            held_out = holdout.by_class(owners, self.test_fraction, np.random.default_rng(self.split_seed))
        if not test and any(map(_slides, users)):  # A random window would share its text with training windows.
            held_out, corrections = held_out[np.lexsort((held_out, owners))], {"sliding_windows"}
        log.notes.append(f"{len(names):,} users, in order: {listing(names, 20)}")
        if odd := [
            user for user in users if (user.x.shape[1:], user.tokenizer) != (users[0].x.shape[1:], users[0].tokenizer)
        ]:
            raise InputError(f"the samples of user {odd[0].name!r} have another form than those of {users[0].name!r}")
        x, y = np.concatenate([user.x for user in users]), _labels([label for user in users for label in user.y])

        def arrays(x: np.ndarray, facts: dict[str, Any]) -> Arrays:
            facts |= {"owners": owners[~held_out], "corrections": facts.get("corrections", frozenset()) | corrections}
            return Arrays(x[~held_out], y[~held_out], x[held_out], y[held_out], facts)

        if users[0].tokenizer is None:
            stored = self._shaped(x)
            if (x := channels_first(stored)).ndim == stored.ndim and x.shape != stored.shape:
                corrections.add("channels_last")
            return arrays(x, {})
        name = self.tokenizer or users[0].tokenizer

        def tokenised(rows: RowChoice) -> Arrays:
            return arrays(*self._ids(x, x[~held_out][rows], name, files, log))

        return replace(tokenised(EVERY_ROW), retokenised=tokenised if name in BUILT_IN else None)

    def _shaped(self, x: np.ndarray) -> np.ndarray:
        refuse_idle(self, "the samples are numbers", "tokenizer", "length", "vocabulary")
        if self.shape and prod(self.shape) != x[0].size:
            raise InputError(f"shape = {list(self.shape)} does not fit samples of {x[0].size:,} numbers")
        return x.reshape(len(x), *(self.shape or x.shape[1:] or (1,)))

    def _ids(
        self, texts: np.ndarray, training: np.ndarray, name: str, files: Files, log: ReadingLog
    ) -> tuple[np.ndarray, dict[str, Any]]:
        refuse_idle(self, "the samples are text", "shape", "standardise")
        if name not in BUILT_IN:
            refuse_idle(self, f"the tokenizer {name} has its own", "vocabulary")
        tokenizer = fit_tokenizer(name, training, self.vocabulary, files)
        parts = np.array_split(training, len(texts) // 10_000 + 1)
        sizes = (len(ids) for part in parts for ids in tokenizer.sequences(part.tolist(), _MOST_TOKENS))
        x = padded_ids(tokenizer, texts.tolist(), self.length or max(sizes), log)
        log.notes.append(f"tokenizer {name}, with a vocabulary of {tokenizer.size:,}")
        return x, tokenizer.facts()


def _slides(user: _User) -> bool:
    """Whether each text is the one before it, moved on by its label, as in Shakespeare."""
    texts = user.x[:10].tolist() if user.tokenizer == "characters" else []
    steps = [now == f"{before[1:]}{label}" for before, label, now in zip(texts, user.y, texts[1:], strict=False)]
    return len(set(texts)) > 2 and all(steps)


def _json_files(path: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """Those for training and those of a test folder, by their relative names."""

    def within(folder: Path) -> dict[str, Path]:
        every = (file for file in files_in(folder).values() if file.parent == folder)
        found = {f.relative_to(path).as_posix(): f for f in every if f.name.lower().endswith((".json", ".json.gz"))}
        if not found:
            raise InputError(f"there is no JSON file in {folder}, and no folder train with such files")
        return found

    if path.is_file():
        return {path.name: path}, {}
    for root in (path, path / "data"):  # LEAF's scripts write data/train and data/test.
        if (root / "train").is_dir():
            return within(root / "train"), within(root / "test") if (root / "test").is_dir() else {}
    return within(path), {}


def _users(paths: dict[str, Path], root: Path, log: ReadingLog) -> list[_User]:
    """Those with samples, by name, so that it changes nothing how they are spread over files."""
    users = []
    for name, path in paths.items():
        with blaming(name if path != root else "as LEAF's JSON"):
            users += _users_of(json.loads(unpacked(path)))
    if empty := [user.name for user in users if not user.y]:
        log.warnings.append(f"users without samples in {listing(list(paths), 2)}: {listing(empty)}")
    if paths and len(empty) == len(users):
        raise InputError(f"there are no samples in {listing(list(paths))}")
    return sorted((user for user in users if user.y), key=lambda user: user.name)


def _users_of(document: Any) -> list[_User]:
    try:
        samples = {name: (list(own["x"]), list(own["y"])) for name, own in document["user_data"].items()}
        listed = [str(name) for name in document.get("users", samples)]
        counts = dict(zip(listed, document.get("num_samples", ()), strict=False))
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"it must have the layout {_LAYOUT}") from None
    if stray := sorted(set(listed) ^ samples.keys()):
        raise InputError(f"users and user_data must name the same users, but only one has {listing(stray)}")
    for name, (x, y) in samples.items():
        if not len(x) == len(y) == counts.get(name, len(x)):
            raise InputError(f"user {name!r} has {len(x)} in x, {len(y)} in y and {counts.get(name)!r} in num_samples")
    return [_user(name, x, y) for name, (x, y) in samples.items()]


def _user(name: str, x: list[Any], y: list[Any]) -> _User:
    try:
        if x and isinstance(y[0], dict):  # Reddit: each comment is a list of sequences of words.
            lines = [" ".join(word for word in line if word != "<PAD>") for comment in x for line in comment]
            return _User(name, np.array(lines, dtype=object), [0] * len(lines), "words")
        if x and all(isinstance(sample, str) for sample in x):  # Shakespeare
            if x[0].lower().endswith((".jpg", ".jpeg", ".png")):
                raise InputError(f"its samples are names of pictures, such as {x[0]!r}: use the data set images")
            return _User(name, np.array(x, dtype=object), y, "characters")
        if x and all(
            isinstance(sample, list) and len(sample) in (5, 6) and sample[4:] and isinstance(sample[4], str)
            for sample in x
        ):
            return _User(name, np.array([sample[4] for sample in x], dtype=object), y, "words")  # Sent140
        numbers = np.array(x)
        if numbers.dtype.kind not in "iubf":
            raise TypeError
        return _User(name, numbers, y)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"the samples of user {name!r} must all be texts, or lists of equally many numbers") from None


def _labels(labels: list[Any]) -> np.ndarray:
    kinds = set(map(type, labels))
    if kinds == {list} and len(set(map(len, labels))) > 1:
        raise InputError(f"the labels in y are lists of several lengths: {MULTI_LABEL}")
    if kinds not in ({str}, {list}) and not kinds <= {int, float, bool}:
        raise InputError("the labels in y must all be numbers, or all be strings")
    return np.array(labels)
