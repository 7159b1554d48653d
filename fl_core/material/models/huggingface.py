"""Models of Hugging Face's transformers, from its hub or from a folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field
from torch import Tensor, nn

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.base import Files
from fl_core.material.hub import MISSING_EXTRA, find_files
from fl_core.material.models.base import Problem
from fl_core.material.models.fine_tuning import FineTuned


@register("huggingface", "hf", "transformers")
class HuggingFace(FineTuned):
    """A text classifier, an image classifier or a language model of transformers, as the data and the task ask.

    It needs the extra `huggingface`. Weights are read from safetensors files, and a model's own code is never run.
    """

    source: str = Field(description="a name on the hub, or a folder that save_pretrained wrote")
    pretrained: bool = Field(default=True, description="false takes the architecture alone, with random weights")

    def files(self, files: Files) -> dict[str, Path]:
        found = find_files(self.source, ["config.json"], files)
        return found | find_files(self.source, ["model*.safetensors*"], files) if self.pretrained else found

    def build_for(self, problem: Problem) -> nn.Module:
        if problem.vocabulary is None:
            if len(problem.shape) != 3:
                raise InputError(f"model {self.name} needs images or token ids: for sentences, use the data set text")
            module, new = self._load("ImageClassification", problem)
            channels = getattr(module.config, "num_channels", 3)
            module = self.fine_tuned(module, new)
            self.take_images(module, channels)
            return module
        if self.resize:
            raise InputError(f"model {self.name}: resize would have no effect on token ids")
        per_token = len(problem.output_shape) > 1
        module, new = self._load("CausalLM" if per_token else "SequenceClassification", problem)
        self._fit_vocabulary(module, problem.vocabulary, per_token)
        module = self.fine_tuned(module, new, "CAUSAL_LM" if per_token else "SEQ_CLS")
        if problem.padding is not None:
            module.register_forward_pre_hook(partial(_masked, problem.padding), with_kwargs=True)
        return module

    def _load(self, kind: str, problem: Problem) -> tuple[Any, list[str]]:
        """The module, and the names of the tensors for which there are no weights."""
        try:
            import transformers
        except ImportError:
            raise InputError(f"model {self.name} {MISSING_EXTRA}") from None
        changes: dict[str, Any] = (
            {"use_cache": False} if kind == "CausalLM" else {"num_labels": problem.output_shape[0]}
        )
        if problem.vocabulary is not None:
            changes |= {} if problem.padding is None else {"pad_token_id": problem.padding}
            changes |= {} if self.pretrained else {"vocab_size": problem.vocabulary}
        auto, safe = getattr(transformers, f"AutoModelFor{kind}"), {"trust_remote_code": False}
        try:
            with _quietly(transformers.logging):
                config = transformers.AutoConfig.from_pretrained(problem.folder, **changes, **safe)
                if not self.pretrained:
                    module, new = auto.from_config(config, **safe), []
                else:
                    options = {"ignore_mismatched_sizes": True, "output_loading_info": True, "use_safetensors": True}
                    module, report = auto.from_pretrained(problem.folder, config=config, **options, **safe)
                    new = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
        except Exception as error:  # transformers, safetensors and json each have errors of their own
            cause = str(error).partition("\n")[0].replace(str(problem.folder), self.source)
            raise InputError(f"model {self.name}: {self.source!r} cannot be loaded for {kind}: {cause}") from None
        body = f"{module.base_model_prefix}."
        if lacking := sorted(name for name in new if name.startswith(body) and ".pooler." not in name):
            raise InputError(f"model {self.name}: {self.source!r} has no weights that fit {lacking[0]}")
        # An encoder such as BERT would see the token that it is asked to predict, and score near 100%.
        encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
        if kind == "CausalLM" and encoder:
            raise InputError(f"model {self.name}: {self.source!r} reads ahead, so it cannot predict the next token")
        module.name_or_path = module.config.name_or_path = self.source
        return module.float(), new

    def _fit_vocabulary(self, module: Any, vocabulary: int, per_token: bool) -> None:
        own = module.get_input_embeddings().num_embeddings
        remedy = f"{self.source!r} has {own:,} tokens and the data {vocabulary:,}: give the data set that tokenizer"
        if vocabulary > own:
            raise InputError(f"model {self.name}: {remedy}")
        if vocabulary < 0.9 * own:  # many models have a few spare rows
            logging.getLogger("fl_core").warning(f"model {self.name}: {remedy}")
        if per_token and vocabulary < own:
            module.resize_token_embeddings(vocabulary)


@contextmanager
def _quietly(log: Any) -> Iterator[None]:
    """Every actor would print a progress bar, and a report that the head is new."""
    level, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(level)
        if bars:
            log.enable_progress_bar()


def _masked(padding: int, module: nn.Module, inputs: tuple[Tensor, ...], named: dict[str, Any]) -> Any:
    """Attention passes over the padding, unless the caller brings a mask."""
    if len(inputs) != 1:
        return None
    return inputs, {"attention_mask": (inputs[0] != padding).long()} | named
