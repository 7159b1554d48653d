"""From text to token ids."""

import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.reading import ReadingLog
from fl_core.material.files import Files
from fl_core.material.hub import MISSING_EXTRA, find_files

BUILT_IN = ("characters", "words")
MAX_TOKENS = 2**29  # 4 GiB
PADDING, UNKNOWN = "<padding>", "<unknown>"
GAP = -1
"""Stands for padding until its id is chosen."""
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese: a character stands in for a word
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff]|\b'\b)+")
_WORD_OR_MARK = re.compile(rf"{_WORD.pattern}|\S")
_TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "config.json"),
    *("vocab.txt", "vocab.json", "merges.txt"),
    *("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model"),
)


class Tokenizer(ABC):
    names: tuple[str, ...]
    """Each id's token."""
    padding: int = 0
    unknown: int | None = 1
    _padding_is_borrowed = False
    """Whether its id is also that of a true token, such as the end of a text."""
    _padding_is_settled = False
    _corrections: frozenset[str] = frozenset()

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text whole, without the marks that a model wants around it."""

    def sequences(self, texts: Sequence[str], length: int) -> list[list[int]]:
        """Each text with those marks, cut to `length`."""
        return [ids[:length] for ids in self.encode(texts)]

    @property
    def size(self) -> int:
        return len(self.names)

    def filled(self, x: np.ndarray) -> np.ndarray:
        """With padding in each `GAP`. It is never learnt or scored, so it gets an id that the first texts lack."""
        if self._padding_is_borrowed and (x == self.padding).any():
            if self._padding_is_settled:
                raise InputError(
                    f"it holds the token {self.names[self.padding]!r}, which is the main data set's padding: "
                    "give the tokenizer a pad_token of its own"
                )
            unused = np.flatnonzero(np.bincount(x[x != GAP], minlength=self.size) == 0)
            self.names += () if len(unused) else (PADDING,)
            self.padding = int(unused[-1]) if len(unused) else self.size - 1
            self._corrections = frozenset({"end_of_text"})
        self._padding_is_settled = True
        x[x == GAP] = self.padding
        return x

    def facts(self) -> dict[str, Any]:
        """The fields of a `Dataset` of the ids that it has filled."""
        ids = {"vocabulary": self.size, "padding": self.padding, "names": self.names}
        return {"tokens": True, **ids, "corrections": self._corrections}


class Vocabulary(Tokenizer):
    """The commonest characters or words of the training texts, numbered from 2."""

    def __init__(self, kind: str, texts: Iterable[str], most: int) -> None:
        self._kind = kind
        counts = Counter(token for text in texts for token in _split(kind, text))
        if not counts:
            raise InputError("its training part has no text")
        ranked = sorted(counts, key=lambda token: (-counts[token], token))[: most - 2]
        self._ids = {token: number for number, token in enumerate(ranked, 2)}
        self.names = (PADDING, UNKNOWN, *ranked)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(token, 1) for token in _split(self._kind, text)] for text in texts]


class Pretrained(Tokenizer):
    """A Hugging Face tokenizer."""

    def __init__(self, name: str, files: Files) -> None:
        self._own = own = load_tokenizer(name, next(iter(tokenizer_files(name, files).values())).parent)
        self.names, self.unknown = token_names(own), own.unk_token_id
        # GPT-2 and its kin have no padding token, and people give them another of their marks for one.
        self.padding = next((each for each in (own.pad_token_id, own.eos_token_id) if each is not None), self.size - 1)
        marks = None, own.eos_token_id, own.bos_token_id, own.sep_token_id, own.unk_token_id
        self._padding_is_borrowed = own.pad_token_id in marks

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self._own(list(texts), add_special_tokens=False, verbose=False)["input_ids"]

    def sequences(self, texts: Sequence[str], length: int) -> list[list[int]]:
        if length <= (marks := self._own.num_special_tokens_to_add()):
            raise InputError(f"length = {length} leaves no room for text beside the tokenizer's {marks} own tokens")
        return self._own(list(texts), truncation=True, max_length=length)["input_ids"]


def load_tokenizer(name: str, folder: Path) -> Any:
    """Code that comes with it is never run."""
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # Its threads do not survive starting workers.
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise InputError(f"tokenizer = {name!r} {MISSING_EXTRA}") from None
    try:
        return AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except Exception as error:  # The library that parses tokenizer.json raises plain exceptions.
        raise InputError(f"tokenizer = {name!r} cannot be loaded from {folder}: {error}") from None


def token_names(loaded: Any) -> tuple[str, ...]:
    tokens = {number: token for token, number in loaded.get_vocab().items()}
    return tuple(tokens.get(number, "") for number in range(max(tokens) + 1))


def words(text: str) -> list[str]:
    """In lower case, without punctuation."""
    return _WORD.findall(_folded(text))


def tokenizer_files(name: str, files: Files) -> dict[str, Path]:
    try:
        found = find_files(name, _TOKENIZER_FILES, files)
    except InputError as error:
        raise InputError(f"tokenizer is none of {', '.join(BUILT_IN)}, and {error}") from None
    if not has_vocabulary(found):
        raise InputError(f"tokenizer = {name!r} lacks tokenizer.json or a vocabulary. For the hub, pass --download")
    return found


def has_vocabulary(names: Iterable[str]) -> bool:
    """Without one among its files, transformers makes up a tokenizer to which every word is unknown."""
    return any(name.startswith(("vocab", "tokenizer.json")) or name.endswith(".model") for name in names)


def tokenizer_contents(name: str | None, files: Files) -> dict[str, Path | dict[str, Path]]:
    """What a data set adds to its `contents` for its tokenizer."""
    return {} if name is None or name in BUILT_IN else {f"{name} (tokenizer)": tokenizer_files(name, files)}


def fit_tokenizer(name: str, training_texts: Iterable[str], most: int, files: Files) -> Tokenizer:
    return Vocabulary(name, training_texts, most) if name in BUILT_IN else Pretrained(name, files)


def padded_ids(tokenizer: Tokenizer, texts: Sequence[str], length: int, log: ReadingLog) -> np.ndarray:
    """A row for each text, filled up at its end."""
    if len(texts) * length > MAX_TOKENS:
        raise InputError(f"{len(texts):,} texts of {length:,} tokens exceed the limit of {MAX_TOKENS:,}: lower length")
    x = np.full((len(texts), length), GAP, dtype=np.int64)
    for start in range(0, len(texts), 10_000):
        for row, ids in enumerate(tokenizer.sequences(texts[start : start + 10_000], length), start):
            x[row, : len(ids)] = ids
    empty, full = x[:, 0] == GAP, np.count_nonzero(x[:, -1] != GAP)
    x = tokenizer.filled(x)
    if tokenizer.unknown is not None:
        x[empty, 0] = tokenizer.unknown  # Attention over nothing but padding is undefined.
    log.notes.append(f"texts that fill all {length:,} tokens, where longer ones are cut: {full:,} of {len(x):,}")
    return x


def window_texts(kind: str, text: str, length: int) -> list[str]:
    """The text cut after every `length` characters or words, without a last piece of only one."""
    tokens, space = _split(kind, text), "" if kind == "characters" else " "
    return [space.join(tokens[start : start + length]) for start in range(0, len(tokens) - 1, length)]


def _split(kind: str, text: str) -> Sequence[str]:
    return text if kind == "characters" else _WORD_OR_MARK.findall(_folded(text))


def _folded(text: str) -> str:
    return text.casefold().replace("’", "'")
