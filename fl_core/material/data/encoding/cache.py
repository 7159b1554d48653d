"""The vectors that one encoder has made, by the hash of each sample.

They are kept in SQLite, whose transactions leave a batch whole or absent after a kill or a full disk.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from fl_core.ground.errors import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("TAILORBENCH_CACHE") or user_cache_path("tailorbench")).expanduser()


class VectorCache:
    def __init__(self, encoder_digest: str) -> None:
        self._path = cache_folder() / "embeddings" / f"{encoder_digest}.sqlite"

    def read(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """The vectors of those keys that have one."""
        with self._transaction() as database:
            rows = (database.execute("select key, vector from vectors where key = ?", [key]).fetchone() for key in keys)
            return {key: np.frombuffer(vector, np.float32) for key, vector in filter(None, rows)}

    def write(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        """A vector that another process has stored meanwhile stays, so that all runs use the same bits."""
        with self._transaction() as database:
            rows = ((key, vector.tobytes()) for key, vector in vectors.items())
            database.executemany("insert or ignore into vectors values (?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # a vector can betray its sample
            with closing(sqlite3.connect(self._path, timeout=600)) as database, database:
                database.execute("create table if not exists vectors (key blob primary key, vector blob not null)")
                yield database
        except (OSError, sqlite3.OperationalError) as error:
            raise InputError(
                f"cannot write the cache of embeddings, {self._path}: {error}. Make room on that disk, or set "
                "TAILORBENCH_CACHE to another folder. What was embedded so far is kept"
            ) from None
        except sqlite3.DatabaseError as error:
            raise InputError(f"the cache of embeddings is damaged ({error}): delete {self._path}") from None
