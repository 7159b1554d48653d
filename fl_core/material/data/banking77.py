"""Casanueva, Temčinas, Gerz, Henderson and Vulić, "Efficient Intent Detection with Dual Sentence Encoders", 2020."""

import hashlib
import os
from pathlib import Path

from pydantic import Field

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.base import Dataset
from fl_core.material.data.text import Text
from fl_core.material.files import Files

_SOURCE = (
    "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/"
    "57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
)
SHA256 = {
    "banking77/train.csv": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
    "banking77/test.csv": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
}


@register("banking77")
class Banking77(Text):
    """13,083 questions of a bank's customers, each with one of 77 intents (Casanueva et al., 2020; CC BY 4.0).

    By default they become MiniLM's vectors, which needs the extra `huggingface`. With `encoder: null` they are tokens.
    """

    path: str = Field(default="banking77/train.csv", description="the training file, under the data folder")
    test_path: str | None = Field(default="banking77/test.csv", description="the test file")
    text: str | None = Field(default="text", description="the column with the question")
    label: str | None = Field(default="category", description="the column with the intent")
    encoder: str | None = Field(
        default="sentence-transformers/all-MiniLM-L6-v2", description=Text.model_fields["encoder"].description
    )

    def contents(self, files: Files) -> dict[str, Path | dict[str, Path]]:
        self._require_files(files)
        return super().contents(files)

    def load(self, files: Files) -> Dataset:
        self._require_files(files)
        return super().load(files)

    def _require_files(self, files: Files) -> None:
        for name in filter(SHA256.__contains__, self.paths()):
            path = next((place for place in files.places(name) if place.is_file()), files.data_dir / name)
            if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == SHA256[name]:
                continue
            if not files.download:
                raise InputError(
                    f"dataset banking77: {path.absolute()} {'has changed' if path.exists() else 'is missing'}. Pass "
                    "--download to fetch it, or point --data-dir (or TAILORBENCH_DATA) at a folder that holds it"
                )
            _download(name, path)


def _download(name: str, path: Path) -> None:
    """The file appears only once it is whole, and has the right hash."""
    import pooch

    mirror = os.environ.get("TAILORBENCH_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}" if mirror else f"{_SOURCE}/{path.name}"
    try:
        pooch.retrieve(url, SHA256[name], path.name, path.parent)
    except (OSError, ValueError) as error:
        raise InputError(f"dataset banking77: could not download {url} to {path.parent}: {error}") from None
