"""The option `encoder`, for the data sets of texts and of pictures."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from fl_core.ground.errors import InputError
from fl_core.material.data.base import DataSource
from fl_core.material.data.embedded import Embedded, Raw
from fl_core.material.data.encoding.encoders import Encoder, PictureEncoder, TextEncoder
from fl_core.material.data.reading import refuse_idle
from fl_core.material.files import Files

_ENCODER = "a Hugging Face name or folder; each sample becomes the pooled vector of that frozen model"


class Encodable(DataSource):
    encoder: str | None = Field(default=None, description=_ENCODER)

    @abstractmethod
    def frozen_encoder(self, name: str, files: Files) -> Encoder[Any]: ...

    def encoder_contents(self, files: Files) -> dict[str, Path | dict[str, Path]]:
        """For `contents`, which makes the encoder's revision part of a run's id."""
        return {f"{self.encoder} (encoder)": self.frozen_encoder(self.encoder, files).files} if self.encoder else {}

    def embed(self, raw: Raw, files: Files) -> tuple[np.ndarray, Embedded]:
        assert self.encoder
        encoder = self.frozen_encoder(self.encoder, files)
        return (vectors := encoder.embed(raw)), Embedded.of(raw, vectors, encoder.embed)


class EncodableTexts(Encodable):
    truncate: bool = Field(default=False, description="cut a text that is too long for the encoder, not refuse it")

    @model_validator(mode="after")
    def _truncates_for_an_encoder(self) -> Self:
        refuse_idle(self, "there is no encoder", *(() if self.encoder else ("truncate",)))
        return self

    def frozen_encoder(self, name: str, files: Files) -> TextEncoder:
        return TextEncoder(name, files, self.truncate)


class EncodablePictures(Encodable):
    encoder_size: int | None = Field(
        default=None, ge=8, le=1024, description="the side that the encoder sees; default its own. Smaller is faster"
    )

    @model_validator(mode="after")
    def _resizes_for_an_encoder(self) -> Self:
        refuse_idle(self, "there is no encoder", *(() if self.encoder else ("encoder_size",)))
        return self

    def frozen_encoder(self, name: str, files: Files) -> PictureEncoder:
        return PictureEncoder(name, files, self.encoder_size)

    def embed_pictures(self, parts: list[np.ndarray], files: Files) -> tuple[list[np.ndarray], Embedded]:
        """Each part's vectors. Pixels are from 0 to 255, or all from 0 to 1."""
        x = np.concatenate(parts)
        x = x[:, None] if x.ndim == 3 else x
        if x.ndim != 4 or x.shape[1] not in (1, 3):
            raise InputError(f"an encoder needs grey or colour pictures, but the samples have shape {x.shape[1:]}")
        if not 0 <= (low := x.min()) <= (high := x.max()) <= 255:
            raise InputError(f"an encoder needs pixels from 0 to 255 or from 0 to 1, not from {low:g} to {high:g}")
        vectors, embedded = self.embed(x * np.float32(255) if high <= 1 else x, files)
        return np.split(vectors, np.cumsum(list(map(len, parts)))[:-1]), embedded
