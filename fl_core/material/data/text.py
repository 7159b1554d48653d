"""Text as token ids, for language models and next-token prediction."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, model_validator

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.base import EVERY_ROW, Dataset, DataSource, Fit, RowChoice
from fl_core.material.data.encoding.sources import EncodableTexts
from fl_core.material.data.reading import ReadingLog, listing, refuse_idle, text_of, unpacked
from fl_core.material.data.table._options import TableFile
from fl_core.material.data.tokenizers import (
    BUILT_IN,
    GAP,
    Tokenizer,
    fit_tokenizer,
    padded_ids,
    tokenizer_contents,
    window_texts,
)
from fl_core.material.files import Files, blaming, files_in

if TYPE_CHECKING:  # These need pandas, which only a table does.
    from fl_core.material.data.table._columns import RawTable
    from fl_core.material.data.table._rows import Rows

_FOR_ANY_FILE = {"path", "tokenizer", "length", "vocabulary", "test_fraction", "test_path", "encoding"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".parquet"}
_NAME_THE_TEXT = "the option text is required for a table: name the column that holds the text"


@dataclass(frozen=True)
class _Texts:
    texts: list[str]
    """One for each row of a table. Of each plain file, its training part and then its test part."""
    log: ReadingLog
    table: "RawTable | None" = None
    files: np.ndarray | None = None
    """In a folder, the number of the file that each text is from."""
    test: "_Texts | None" = None
    """Those of `test_path`. A plain file's test part is then empty, here and there."""


@register("text")
class Text(TableFile, EncodableTexts):
    """A table's text column, or a plain text file, as sequences of token ids or as an encoder's vectors.

    A row becomes one sequence. A plain file is cut into sequences, and its end is the test set unless
    `test_path` gives one. In a folder of such files, each file is a client for `partition: column`.
    """

    path: str = Field(description="the file, or a folder of files of one kind")
    text: str | None = Field(default=None, description="the column with the text; default the file is plain text")
    label: str | None = Field(default=None, description="the column with the class or quantity")  # type: ignore[assignment]
    tokenizer: str = Field(default="words", description="characters, words, or a Hugging Face name or folder")
    length: int = Field(default=64, ge=2, le=2**20, description="the tokens in a sequence, which is cut or padded")
    vocabulary: int = Field(default=10_000, ge=3, description="the most ids for characters or words")

    @model_validator(mode="after")
    def _options_have_an_effect(self) -> Self:
        if self.text is None and self.changed().keys() - _FOR_ANY_FILE:
            raise InputError(_NAME_THE_TEXT)
        if self.encoder:
            refuse_idle(self, "the encoder has its own tokenizer", "tokenizer", "length", "vocabulary")
        if self.encoder and self.label_column is None:
            raise InputError("an encoder makes one vector of each text, so it needs the option label")
        if self.tokenizer not in BUILT_IN:
            refuse_idle(self, f"the tokenizer {self.tokenizer} has its own", "vocabulary")
        return self

    def contents(self, files: Files) -> dict[str, Path | dict[str, Path]]:
        return super().contents(files) | tokenizer_contents(self.tokenizer, files) | self.encoder_contents(files)

    def load(self, files: Files) -> Dataset:
        return self._load(files, continuous=False)

    def load_continuous(self, files: Files) -> Dataset:
        if self.label_column is None:
            raise InputError("text: task: regression needs the option label, the column with the quantity to predict")
        return self._load(files, continuous=True)

    def load_labelled(self, files: Files) -> tuple[np.ndarray, np.ndarray]:
        raise InputError(f"public_dataset = {self.label} is not allowed: text only serves a dataset that is text")

    def load_foreign(self, other: DataSource, files: Files, continuous: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """All of `other`, with this set's tokenizer, length and class numbers."""
        from fl_core.material.data.table._rows import check_foreign

        if not isinstance(other, Text) or (other.label_column is None) != (self.label_column is None):
            labelled = "without" if self.label_column is None else "with"
            raise InputError(f"public_dataset = {other.label} is not allowed: it must be text, {labelled} a label")
        check_foreign(self, other, files, ("tokenizer", "length", "vocabulary"))
        if self.encoder:
            foreign = self._embedding(files, continuous)(EVERY_ROW, other).foreign
            assert foreign is not None
            return foreign
        with blaming(main_path := files.find(self.path, folder=True)):
            _, tokenizer, rows = self._encode(self._read_both(main_path, files, continuous), files, continuous)
        with blaming(path := files.find(other.path, folder=True)):
            x, y = self._like_main(other, read := other._read(path, continuous), tokenizer, rows)
        read.log.publish(path, f"{len(x):,} sequences for the public set, encoded like {main_path.name}")
        return x, y

    def load_foreign_continuous(self, other: DataSource, files: Files) -> tuple[np.ndarray, np.ndarray]:
        return self.load_foreign(other, files, continuous=True)

    def _load(self, files: Files, continuous: bool) -> Dataset:
        if self.encoder:
            return self._embedding(files, continuous)(EVERY_ROW, None)
        with blaming(path := files.find(self.path, folder=True)):
            read = self._read_both(path, files, continuous)
            data, tokenizer, _ = self._encode(read, files, continuous)
        if tokenizer.unknown not in (None, data.padding):
            share = (data.x_test == tokenizer.unknown).sum() / (data.x_test != data.padding).sum()
            (read.log.warnings if share > 0.5 else read.log.notes).append(
                f"unknown tokens in the test set: {share:.1%}"
            )
        sizes = f"{len(data.y_train):,} training and {len(data.y_test):,} test sequences"
        read.log.publish(path, f"{sizes} of {self.length:,} tokens, from a vocabulary of {tokenizer.size:,}")
        if read.test and self.test_path:
            read.test.log.publish(Path(self.test_path), f"the test set, encoded like {path.name}")

        def refit(chosen: RowChoice, public: DataSource | None) -> Dataset:
            data, tokenizer, rows = self._encode(read, files, continuous, chosen)
            if not isinstance(public, Text):
                return data
            theirs = public._read(files.find(public.path, folder=True), continuous)
            return replace(data, foreign=self._like_main(public, theirs, tokenizer, rows))

        return replace(data, refit=refit) if continuous or self.tokenizer in BUILT_IN else data

    def _embedding(self, files: Files, continuous: bool) -> Fit:
        from fl_core.material.data.table._rows import Rows

        with blaming(path := files.find(self.path, folder=True)):
            read = self._read_both(path, files, continuous)
            assert read.table
            every, test = Rows(self, read.table, continuous), read.test.table if read.test else None
            if test:
                with blaming(f"test_path {self.test_path}"):
                    every.check_test(test)
        x, embedded = self.embed(read.texts + (read.test.texts if read.test else []), files)
        x_train, x_test = x[every.train], x[len(read.texts) :] if test else x[every.test]
        read.log.publish(path, f"{len(x_train):,} training and {len(x_test):,} test texts, as vectors of {x.shape[1]}")

        def fit(chosen: RowChoice, public: DataSource | None) -> Dataset:
            rows = every.fitted(chosen)
            data = rows.dataset(x_train, x_test, test, embedded=embedded, refit=fit if continuous else None)
            if data.owners is None and read.files is not None:
                data = replace(data, owners=np.unique(read.files[rows.train], return_inverse=True)[1])
            if not isinstance(public, Text):
                return data
            with blaming(public_path := files.find(public.path, folder=True)):
                theirs = public._read(public_path, continuous)
                assert theirs.table
                return replace(data, foreign=(self.embed(theirs.texts, files)[0], rows.labels_of(public, theirs.table)))

        return fit

    def _encode(
        self, read: _Texts, files: Files, continuous: bool, chosen: RowChoice = EVERY_ROW
    ) -> tuple[Dataset, Tokenizer, "Rows | None"]:
        """The vocabulary and a quantity's scale are fitted on the `chosen` training rows."""
        if read.table is None:
            rows, seen = None, read.texts[::2]
            if chosen is not EVERY_ROW:
                windows = [each for part in seen for each in window_texts(self.tokenizer, part, self.length)]
                seen = np.array(windows, dtype=object)[chosen].tolist()
            tokenizer = fit_tokenizer(self.tokenizer, seen, self.vocabulary, files)
            trains, tests = read.texts[::2], read.test.texts[::2] if read.test else read.texts[1::2]
            parts = [self._windows(tokenizer, part) for part in (*trains, *tests)]
            x = tokenizer.filled(np.concatenate(parts))
            texts = np.repeat(np.arange(len(parts)), list(map(len, parts)))
            tested, y = texts >= len(trains), np.zeros(len(x))
            data = Dataset(x[~tested], y[~tested], x[tested], y[tested], **tokenizer.facts())
            trained = 2 * texts[~tested]
        else:
            from fl_core.material.data.table._rows import Rows

            rows = Rows(self, read.table, continuous).fitted(chosen)
            seen = [read.texts[row] for row in rows.train[chosen]]
            tokenizer = fit_tokenizer(self.tokenizer, seen, self.vocabulary, files)
            test, tests = (read.test.table, read.test.texts) if read.test else (None, [])
            if test:
                with blaming(f"test_path {self.test_path}"):
                    rows.check_test(test)
            x = padded_ids(tokenizer, read.texts + tests, self.length, read.log)
            x_test = x[len(read.texts) :] if test else x[rows.test]
            data, trained = rows.dataset(x[rows.train], x_test, test, **tokenizer.facts()), rows.train
        if data.owners is None and read.files is not None:
            data = replace(data, owners=np.unique(read.files[trained], return_inverse=True)[1])
        return data, tokenizer, rows

    def _like_main(
        self, other: "Text", read: _Texts, tokenizer: Tokenizer, rows: "Rows | None"
    ) -> tuple[np.ndarray, np.ndarray]:
        if read.table:
            x = padded_ids(tokenizer, read.texts, self.length, read.log)
        else:
            wholes = map(str.__add__, read.texts[::2], read.texts[1::2])
            x = tokenizer.filled(np.concatenate([self._windows(tokenizer, whole) for whole in wholes]))
        return x, rows.labels_of(other, read.table) if rows and read.table else np.zeros(len(x), dtype=int)

    def _read_both(self, path: Path, files: Files, continuous: bool) -> _Texts:
        read = self._read(path, continuous)
        if self.test_path is None:
            return read
        from fl_core.material.data.table._rows import find_test

        test_path = find_test(self.test_path, path, files, folder=True)
        with blaming(f"test_path {test_path}"):
            return replace(read, test=self._read(test_path, continuous, test=True))

    def _read(self, path: Path, continuous: bool, test: bool = False) -> _Texts:
        if path.is_file():
            return self._read_file(path, continuous, test)
        parts, log = {}, ReadingLog()
        for name, file in files_in(path).items():
            with blaming(name):
                parts[name] = self._read_file(file, continuous, test)
            log.warnings += [f"{name}: {warning}" for warning in parts[name].log.warnings]
        if not parts:
            raise InputError("the folder is empty")
        log.notes.append(f"{len(parts):,} files, in order: {listing(list(parts), 20)}")
        texts = [text for part in parts.values() for text in part.texts]
        sources = np.repeat(np.arange(len(parts)), [len(part.texts) for part in parts.values()])
        if self.text is None:
            return _Texts(texts, log, None, sources)
        table = _joined({name: part.table for name, part in parts.items() if part.table}, self, log, test)
        return _Texts(texts, log, table, sources)

    def _read_file(self, path: Path, continuous: bool, test: bool) -> _Texts:
        if self.text is None:
            if _TABLE_SUFFIXES & {*Path(path.name.lower()).suffixes}:
                raise InputError(_NAME_THE_TEXT)
            whole = text_of(unpacked(path), self.encoding, log := ReadingLog())
            cut = round((1 - self.test_fraction) * len(whole)) if self.test_path is None else len(whole)
            cut = next((place for place in range(cut, min(cut + 30, len(whole))) if whole[place].isspace()), cut)
            return _Texts([whole[:cut], whole[cut:]], log)
        from fl_core.material.data.table._reading import read_table

        table = read_table(self, path, continuous, lambda key: False, test=test)
        column = table.find("text", self.text)
        return _Texts([column.values[code] for code in column.codes], table.log, table)

    def _windows(self, tokenizer: Tokenizer, text: str) -> np.ndarray:
        (ids,) = tokenizer.encode([text])
        if len(ids) < 2:
            raise InputError("it has too little text for a training set and a test set")
        # A last window of one token would have nothing to predict.
        kept = np.array(ids[: len(ids) - (len(ids) % self.length == 1)], dtype=np.int64)
        return np.pad(kept, (0, -len(kept) % self.length), constant_values=GAP).reshape(-1, self.length)


def _joined(tables: dict[str, "RawTable"], options: TableFile, log: ReadingLog, test: bool) -> "RawTable":
    """The rows of several files, in the columns that have a role."""
    import pandas as pd

    from fl_core.material.data.table._columns import Column, RawTable

    columns, first = [], next(iter(tables.values()))
    for key, known in {key: table.columns[key] for table in tables.values() for key in table.roles}.items():
        if lacking := [name for name, table in tables.items() if key not in table.columns]:
            raise InputError(f"{lacking[0]} lacks the column {known.name!r}, which other files have")
        parts = {name: table.columns[key] for name, table in tables.items()}
        mark = "," if first.decimal == "comma" else "."
        cells = [
            np.array(part.cells, dtype=object)[part.codes]
            if part.floats is None
            else np.char.replace(part.floats.astype(str), ".", mark)
            for part in parts.values()
        ]
        codes, distinct = pd.factorize(np.concatenate(cells, dtype=object))
        rows = np.concatenate([np.char.add(part.rows.astype(str), f" of {name}") for name, part in parts.items()])
        columns.append(Column(first.columns[key].name, distinct.tolist(), codes, rows))
    whole = RawTable(columns, options, log, test)
    whole.decimal = first.decimal
    return whole
