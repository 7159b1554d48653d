"""A Hugging Face model that turns each sample into one vector."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from rich.console import Console
from rich.markup import escape
from rich.progress import track
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from fl_core.ground.errors import InputError
from fl_core.material.data.encoding.cache import VectorCache
from fl_core.material.data.tokenizers import load_tokenizer, tokenizer_files
from fl_core.material.files import Files
from fl_core.material.hub import MISSING_EXTRA, find_files, quietly

_REVISION = b"1"
"""Raise this with any change to the vectors, so that the cache is not used."""

Sample = TypeVar("Sample", str, np.ndarray)


class Encoder(ABC, Generic[Sample]):
    """Its vectors are scaled to a mean square of 1, like standardised inputs, so the usual learning rates suit them."""

    batch_size: ClassVar[int]

    def __init__(self, name: str, files: Files) -> None:
        self.name = name
        try:
            self.files = find_files(name, ["config.json"], files) | find_files(name, ["model*.safetensors*"], files)
            self.files |= self._further_files(files)
        except InputError as error:
            raise InputError(f"encoder: {error}") from None
        self._folder = self.files["config.json"].parent
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def embed(self, samples: Collection[Sample], what: str = "samples") -> np.ndarray:
        """A row for each sample. Only those that the cache lacks go through the model."""
        keys, cache = [hashlib.sha256(self._content(each)).digest() for each in samples], VectorCache(self._digest)
        found = cache.read(keys)
        if missing := {key: each for key, each in zip(keys, samples, strict=True) if key not in found}:
            waiting = self._in_order(missing)
            starts, title = range(0, len(waiting), self.batch_size), f"Embedding {len(waiting):,} {what}"
            if not (console := Console(stderr=True)).is_terminal:  # in a log, the bar shows only once it is full
                console.print(f"{title}, through {self.name}", markup=False)
            for start in track(starts, escape(title), console=console):
                batch = waiting[start : start + self.batch_size]
                cache.write(dict(zip(batch, self._vectors([missing[key] for key in batch]), strict=True)))
            found |= cache.read(waiting)
        return np.stack([found[key] for key in keys])

    @abstractmethod
    def _further_files(self, files: Files) -> dict[str, Path]:
        """Those that say how a sample is prepared."""

    @abstractmethod
    def _content(self, sample: Sample) -> bytes:
        """All that decides its vector, beside the model."""

    @abstractmethod
    def _pooled(self, batch: list[Sample]) -> Tensor: ...

    def _in_order(self, missing: dict[bytes, Sample]) -> list[bytes]:
        """Their keys, once it is known that all can be embedded."""
        return list(missing)

    def _vectors(self, batch: list[Sample]) -> np.ndarray:
        with torch.inference_mode():
            pooled = self._pooled(batch)
            vectors = (normalize(pooled) * pooled.shape[1] ** 0.5).cpu().numpy()
        if not np.isfinite(vectors).all():
            raise InputError(f"encoder = {self.name!r} gives NaN or infinite vectors")
        return vectors

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256(_REVISION)
        for name, path in sorted(self.files.items()):
            with path.open("rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:32]

    @cached_property
    def _loaded(self) -> tuple[Any, bool]:
        """The model, and whether its pooling layer has weights. A classifier is often saved without them."""
        options = {"output_loading_info": True, "use_safetensors": True, "trust_remote_code": False}
        try:
            from transformers import AutoModel

            with quietly():
                model, report = AutoModel.from_pretrained(self._folder, **options)
        except ModuleNotFoundError:
            raise InputError(f"encoder = {self.name!r} {MISSING_EXTRA}") from None
        except Exception as error:  # transformers, safetensors and json each have errors of their own
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"encoder = {self.name!r} cannot be loaded: {cause}") from None
        if lacking := sorted(name for name in report["missing_keys"] if "pooler" not in name and "decoder" not in name):
            raise InputError(f"encoder = {self.name!r} has no weights for {lacking[0]}")
        return model.float().eval().to(self._device), not report["missing_keys"]

    def _settings(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.files[name].read_bytes())) if name in self.files else {}
        except ValueError as error:
            raise InputError(f"encoder = {self.name!r}: {name} is damaged ({error})") from None


class TextEncoder(Encoder[str]):
    """The mean over a text's tokens, or the first token where the model's own files say so."""

    batch_size: ClassVar[int] = 64
    _POOLING, _LIMITS = "1_Pooling/config.json", "sentence_bert_config.json"

    def __init__(self, name: str, files: Files, truncate: bool = False) -> None:
        super().__init__(name, files)
        self._truncate = truncate

    def _further_files(self, files: Files) -> dict[str, Path]:
        return tokenizer_files(self.name, files) | find_files(
            self.name, ["config.json", self._POOLING, self._LIMITS], files
        )

    def _content(self, sample: str) -> bytes:
        return bytes([self._truncate]) + sample.encode(errors="surrogatepass")

    def _in_order(self, missing: dict[bytes, str]) -> list[bytes]:
        """By length, so that a batch holds little padding."""
        ids = self._tokenizer(list(missing.values()), verbose=False)["input_ids"]
        lengths = dict(zip(missing, map(len, ids), strict=True))
        if (long := [key for key in missing if lengths[key] > self._limit]) and not self._truncate:
            raise InputError(
                f"{len(long):,} text(s) are too long for encoder = {self.name!r}, which reads {self._limit:,} tokens. "
                f"One of {lengths[long[0]]:,} tokens begins {missing[long[0]][:60]!r}. Shorten them, or set "
                "truncate: true to leave out their ends"
            )
        return sorted(missing, key=lengths.__getitem__)

    def _pooled(self, batch: list[str]) -> Tensor:
        model, _ = self._loaded
        model = model.get_encoder() if model.config.is_encoder_decoder else getattr(model, "text_model", model)
        options = {"padding": True, "truncation": True, "max_length": self._limit, "return_attention_mask": True}
        # A tokenizer that adds no marks would leave nothing of an empty text to pool.
        tokens = self._tokenizer([text or " " for text in batch], return_tensors="pt", **options).to(self._device)
        states = model(input_ids=tokens.input_ids, attention_mask=tokens.attention_mask).last_hidden_state
        if self._settings(self._POOLING).get("pooling_mode_cls_token"):
            return states[:, 0]
        return (states * tokens.attention_mask[..., None]).sum(dim=1)

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = load_tokenizer(self.name, self._folder)
        tokenizer.padding_side = "right"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token  # the mask hides it, whichever it is
        return tokenizer

    @cached_property
    def _limit(self) -> int:
        config = self._loaded[0].config.get_text_config()
        stated = (self._settings(self._LIMITS).get("max_seq_length"), getattr(config, "max_position_embeddings", None))
        return int(min(filter(None, (*stated, self._tokenizer.model_max_length, 2**20))))


class PictureEncoder(Encoder[np.ndarray]):
    """It takes (channels, height, width) with values from 0 to 255.

    The whole picture is resized to the model's size. The usual crop would cut off a trigger in a corner.
    """

    batch_size: ClassVar[int] = 16
    _PREPARATION = "preprocessor_config.json"

    def __init__(self, name: str, files: Files, side: int | None = None) -> None:
        super().__init__(name, files)
        self._side = side

    def _further_files(self, files: Files) -> dict[str, Path]:
        return find_files(self.name, [self._PREPARATION], files)

    def _content(self, sample: np.ndarray) -> bytes:
        return str((self._side, *sample.shape)).encode() + sample.astype(np.float32).tobytes()

    def _pooled(self, batch: list[np.ndarray]) -> Tensor:
        (model, pools), settings = self._loaded, self._settings(self._PREPARATION)
        size = self._side or settings.get("crop_size") or settings.get("size") or model.config.image_size
        if isinstance(size, dict):
            size = (size["height"], size["width"]) if "height" in size else size["shortest_edge"]
        x = torch.from_numpy(np.stack(batch)).to(self._device, torch.float32)
        x = interpolate(x, size, mode="bicubic", antialias=True).clamp(0, 255) / 255
        x = x.expand(-1, getattr(model.config, "num_channels", 3), -1, -1) if x.shape[1] == 1 else x
        if settings.get("do_normalize", True):
            mean, spread = (x.new_tensor(settings[key]).view(-1, 1, 1) for key in ("image_mean", "image_std"))
            x = (x - mean) / spread
        model, x = getattr(model, "vision_model", model), x.contiguous(memory_format=torch.channels_last)
        # A transformer has a position for each patch, and must be told that their number may differ.
        other_size = self._side and "interpolate_pos_encoding" in signature(model.forward).parameters
        outputs = model(pixel_values=x, **({"interpolate_pos_encoding": True} if other_size else {}))
        if pools and outputs.get("pooler_output") is not None:
            return outputs.pooler_output.flatten(1)
        states = outputs.last_hidden_state
        return states.mean(dim=(2, 3) if states.ndim == 4 else 1)
