"""Encoders: each is fitted on one column's training rows, and turns that column of any table into features.

`encode` gives a `(rows, width)` block. Each feature's name is its column's, followed by one of the `suffixes`.
"""

from collections import Counter

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.table._columns import MISSING, Column, RawTable
from fl_core.material.data.tokenizers import words

_MOST_DEVIATIONS = 10  # One wild value would otherwise make an honest gradient look Byzantine.


class Numbers:
    """Standardised. A missing value becomes the mean, and is flagged in a second feature."""

    def __init__(self, column: Column, raw: RawTable, train: np.ndarray) -> None:
        numbers = self._read(column, raw)[train]
        known = numbers[~np.isnan(numbers)]
        self._varies = bool(len(known) and np.ptp(known))
        self._mean = float(known.mean()) if self._varies else 0.0
        self._spread = float(known.std()) if self._varies else 1.0
        self._missing_share = 1 - len(known) / len(numbers)
        self._flagged = 0 < self._missing_share < 1
        self.width = self._varies + self._flagged
        self.suffixes = [""] * self._varies + [" is missing"] * self._flagged
        extent = f" from {self._show(known.min())} to {self._show(known.max())}" if len(known) else ""
        self.summary = f"{type(self).__name__.lower()}{extent}{_missing_note(len(numbers) - len(known))}"

    def encode(self, column: Column, raw: RawTable) -> np.ndarray:
        numbers = self._read(column, raw)
        scaled, gaps = (numbers - self._mean) / self._spread, np.isnan(numbers)
        scaled[gaps] = 0
        if self._varies and (wild := (np.abs(scaled) > _MOST_DEVIATIONS).sum()):
            raw.log.notes.append(f"{column.name}: values clipped at {_MOST_DEVIATIONS} standard deviations: {wild:,}")
        if not self._flagged and gaps.any():
            raw.log.notes.append(f"{column.name}: missing values taken as the training mean: {gaps.sum():,}")
        scaled = scaled.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)[:, None]
        return np.c_[scaled, gaps - self._missing_share][:, -self.width :] if self._flagged else scaled

    def _read(self, column: Column, raw: RawTable) -> np.ndarray:
        return raw.numbers(column)

    def _show(self, number: float) -> str:
        return f"{number:g}"


class Dates(Numbers):
    """The time that has passed, as one number."""

    def _read(self, column: Column, raw: RawTable) -> np.ndarray:
        return raw.days(column)

    def _show(self, number: float) -> str:
        return str(np.datetime64(round(number * 24 * 60), "m")).removesuffix("T00:00")


class Categories:
    """One-hot, less each category's share: centred features let plain SGD take larger steps."""

    def __init__(self, column: Column, raw: RawTable, train: np.ndarray, most: int) -> None:
        names, codes = raw.categories(column)
        counts = np.bincount(codes[train], minlength=len(names))
        seen = np.count_nonzero(counts)
        kept = np.sort(np.argsort(-counts, kind="stable")[: min(most, seen)])
        self._places = {names[code]: place for place, code in enumerate(kept)}
        rare = len(train) - counts[kept].sum()
        self._shares = np.append(counts[kept], rare).astype(np.float32) / len(train)
        self.width = len(kept) + bool(rare) if seen > 1 else 0
        self.suffixes = [*(f"={name}" for name in self._places), " is rare"][: self.width]
        gaps = counts[names.index(MISSING)] if MISSING in names else 0
        self.summary = f"categories ({seen:,}){_missing_note(gaps)}"
        if rare:
            self.summary += f", of which the {seen - most:,} rarest ({rare / len(train):.1%} of rows) are pooled"

    def encode(self, column: Column, raw: RawTable) -> np.ndarray:
        names, codes = raw.categories(column)
        other = len(self._places)
        places = np.array([self._places.get(name, other) for name in names])[codes]
        if self.width == other and (unseen := (places == other).sum()):
            raw.log.notes.append(f"{column.name}: rows with a category that no training row has: {unseen:,}")
        block = np.tile(-self._shares, (len(places), 1))
        block[np.arange(len(places)), places] += 1
        return block[:, : self.width]


class Words:
    """TF-IDF of unit length, over the words that the most training rows contain."""

    def __init__(self, column: Column, raw: RawTable, train: np.ndarray, most: int) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        texts = _texts(column, raw)
        texts = [texts[row] for row in train]
        rows_with = Counter(word for text in texts for word in set(words(text)))
        # Chosen here, because scikit-learn's max_features breaks ties differently from one CPU to another.
        ranked = sorted(rows_with, key=lambda word: (-rows_with[word], word))
        if not ranked:
            raise InputError(f"text: column {column.name!r} has no words in its training rows")
        self._tfidf = TfidfVectorizer(
            analyzer=words, vocabulary=sorted(ranked[:most]), sublinear_tf=True, dtype=np.float32
        ).fit(texts)
        self.width = min(most, len(ranked))
        self.suffixes = [f": {word}" for word in sorted(ranked[:most])]
        self.summary = f"text, {self.width:,} of its {len(ranked):,} words kept"

    def encode(self, column: Column, raw: RawTable) -> np.ndarray:
        block: np.ndarray = self._tfidf.transform(_texts(column, raw)).toarray()
        if blank := (~block.any(axis=1)).sum():
            raw.log.notes.append(f"{column.name}: rows with no word of the vocabulary: {blank:,}")
        return block


Encoder = Numbers | Categories | Words


def _texts(column: Column, raw: RawTable) -> list[str]:
    return np.where(raw.absent(column), "", np.array(column.values, dtype=object))[column.codes].tolist()


def _missing_note(rows: int) -> str:
    return f", {rows:,} missing" if rows else ""
