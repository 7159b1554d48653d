"""From text to token ids."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.base import Files
from fl_core.material.data.reading import ReadingLog
from fl_core.material.hub import MISSING_EXTRA, find_files

BUILT_IN = ("characters", "words")
MAX_TOKENS = 2**29  # 4 GiB
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese: a character stands in for a word
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff]|\b'\b)+")
_WORD_OR_MARK = re.compile(rf"{_WORD.pattern}|\S")
_TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "config.json"),
    *(
        "vocab.txt",
        "vocab.json",
        "merges.txt",
        "tokenizer.model",
        "spiece.model",
        "sentencepiece.bpe.model",
        "spm.model",
    ),
)


class Tokenizer(Protocol):
    size: int
    padding: int
    unknown: int | None
    names: tuple[str, ...]
    """Each id's token."""

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text whole, without the marks that a model wants around it."""

    def sequences(self, texts: Sequence[str], length: int) -> list[list[int]]:
        """Each text with those marks, cut to `length`."""


class Vocabulary:
    """The commonest characters or words of the training texts, numbered from 2."""

    padding: int = 0
    unknown: int | None = 1

    def __init__(self, kind: str, texts: Iterable[str], most: int) -> None:
        self._kind = kind
        counts: Counter[str] = Counter()
        for text in texts:
            counts.update(self._split(text))
        if not counts:
            raise InputError("its training part has no text")
        ranked = sorted(counts, key=lambda token: (-counts[token], token))[: most - 2]
        self._ids = {token: number for number, token in enumerate(ranked, 2)}
        self.size = len(ranked) + 2
        self.names: tuple[str, ...] = ("<padding>", "<unknown>", *ranked)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(token, 1) for token in self._split(text)] for text in texts]

    def sequences(self, texts: Sequence[str], length: int) -> list[list[int]]:
        return [ids[:length] for ids in self.encode(texts)]

    def _split(self, text: str) -> Sequence[str]:
        return text if self._kind == "characters" else _WORD_OR_MARK.findall(_folded(text))


class Pretrained:
    """A Hugging Face tokenizer. Code that comes with it is never run."""

    def __init__(self, name: str, files: Files) -> None:
        found = tokenizer_files(name, files)
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # Its threads do not survive starting workers.
        try:
            from transformers import AutoTokenizer
        except ImportError:
            raise InputError(f"tokenizer = {name!r} {MISSING_EXTRA}") from None
        folder = next(iter(found.values())).parent
        try:
            self._own = AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        except Exception as error:  # The library that parses tokenizer.json raises plain exceptions.
            raise InputError(f"tokenizer = {name!r} cannot be loaded from {folder}: {error}") from None
        # GPT-2 and its kin have no padding token.
        fillers = [each for each in (self._own.pad_token_id, self._own.eos_token_id) if each is not None]
        if not fillers:
            raise InputError(f"tokenizer = {name!r} has neither a pad_token nor an eos_token to fill short texts with")
        self.size: int = max(self._own.get_vocab().values()) + 1
        tokens = {number: token for token, number in self._own.get_vocab().items()}
        self.names: tuple[str, ...] = tuple(tokens.get(number, "") for number in range(self.size))
        self.padding: int = fillers[0]
        self.unknown: int | None = self._own.unk_token_id

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self._own(list(texts), add_special_tokens=False, verbose=False)["input_ids"]

    def sequences(self, texts: Sequence[str], length: int) -> list[list[int]]:
        if length <= (marks := self._own.num_special_tokens_to_add()):
            raise InputError(f"length = {length} leaves no room for text beside the tokenizer's {marks} own tokens")
        return self._own(list(texts), truncation=True, max_length=length)["input_ids"]


def words(text: str) -> list[str]:
    """In lower case, without punctuation."""
    return _WORD.findall(_folded(text))


def tokenizer_files(name: str, files: Files) -> dict[str, Path]:
    try:
        found = find_files(name, _TOKENIZER_FILES, files)
    except InputError as error:
        raise InputError(f"tokenizer is none of {', '.join(BUILT_IN)}, and {error}") from None
    # Without a vocabulary, transformers makes up a tokenizer to which every word is unknown.
    if not any(file.startswith(("vocab", "tokenizer.json")) or file.endswith(".model") for file in found):
        raise InputError(f"tokenizer = {name!r} lacks tokenizer.json or a vocabulary. For the hub, pass --download")
    return found


def tokenizer_contents(name: str | None, files: Files) -> dict[str, Path | dict[str, Path]]:
    """What a data set adds to its `contents` for its tokenizer."""
    return {} if name is None or name in BUILT_IN else {f"{name} (tokenizer)": tokenizer_files(name, files)}


def fit_tokenizer(name: str, training_texts: Iterable[str], most: int, files: Files) -> Tokenizer:
    return Vocabulary(name, training_texts, most) if name in BUILT_IN else Pretrained(name, files)


def padded_ids(tokenizer: Tokenizer, texts: Sequence[str], length: int, log: ReadingLog) -> np.ndarray:
    """A row for each text, filled up at its end."""
    if len(texts) * length > MAX_TOKENS:
        raise InputError(f"{len(texts):,} texts of {length:,} tokens exceed the limit of {MAX_TOKENS:,}: lower length")
    x = np.full((len(texts), length), tokenizer.padding, dtype=np.int64)
    for start in range(0, len(texts), 10_000):
        for row, ids in enumerate(tokenizer.sequences(texts[start : start + 10_000], length), start):
            # Attention over nothing but padding is undefined.
            x[row, : len(ids) or 1] = ids or (tokenizer.padding if tokenizer.unknown is None else tokenizer.unknown)
    full = np.count_nonzero(x[:, -1] != tokenizer.padding)
    log.notes.append(f"texts that fill all {length:,} tokens, where longer ones are cut: {full:,} of {len(x):,}")
    return x


def _folded(text: str) -> str:
    return text.casefold().replace("’", "'")
