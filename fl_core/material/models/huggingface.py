"""Models of Hugging Face's transformers, from its hub or from a folder."""

import re
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

from pydantic import Field
from torch import Tensor, nn

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.tokenizers import (
    PADDING,
    UNKNOWN,
    has_vocabulary,
    load_tokenizer,
    token_names,
    tokenizer_files,
)
from fl_core.material.files import Files, blaming, files_in
from fl_core.material.hub import MISSING_EXTRA, find_files, quietly
from fl_core.material.models.base import Problem, corrections_of
from fl_core.material.models.fine_tuning import FineTuned, head_of
from fl_core.material.models.weights import WRAPPERS, prefix_of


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

    def reference_files(self, files: Files) -> dict[str, Path]:
        try:
            return tokenizer_files(self.source, files) if self.pretrained else {}
        except InputError:  # it was saved without one
            return {}

    def build_for(self, problem: Problem) -> nn.Module:
        if problem.vocabulary is None:
            if len(problem.shape) != 3:
                raise InputError(f"model {self.name} needs images or token ids: for sentences, use the data set text")
            module, new = self._load("ImageClassification", problem)
            channels = getattr(module.config, "num_channels", 3)
            module = self.fine_tuned(module, problem, new)
            self.take_images(module, channels)
            return module
        if self.resize:
            raise InputError(f"model {self.name}: resize would have no effect on token ids")
        per_token = len(problem.output_shape) > 1
        module, new = self._load("CausalLM" if per_token else "SequenceClassification", problem)
        own = module.get_input_embeddings().num_embeddings
        if self.pretrained:
            self._require_own_tokenizer(problem, own)
        if problem.vocabulary > own or (per_token and problem.vocabulary < own):
            with quietly():
                module.resize_token_embeddings(problem.vocabulary)
        config = module.config
        counts_positions = problem.padded_in_front and "position_ids" in signature(module.forward).parameters
        module = self.fine_tuned(module, problem, new, "CAUSAL_LM" if per_token else "SEQ_CLS")
        if problem.padding is None:
            return module
        config.pad_token_id = problem.padding
        reads_last = not per_token and config.model_type == "xlnet"
        if problem.padded_in_front or reads_last:
            corrections_of(module).add("padding")
            if not per_token:
                module.register_forward_pre_hook(partial(_moved_padding, problem.padding, reads_last))
        module.register_forward_pre_hook(
            partial(_masked, problem.padding, per_token and counts_positions), with_kwargs=True
        )
        return module

    def _load(self, kind: str, problem: Problem) -> tuple[Any, list[str]]:
        """The module, and the names of the tensors for which there are no weights."""
        try:
            import transformers
        except ImportError:
            raise InputError(f"model {self.name} {MISSING_EXTRA}") from None
        auto, safe = getattr(transformers, f"AutoModelFor{kind}"), {"trust_remote_code": False}
        try:
            with quietly():
                config = transformers.AutoConfig.from_pretrained(problem.folder, **safe)
                labels = _labels_in(config)
                config.update(self._changes(problem))
                if self.pretrained:
                    module, new = self._pretrained(auto, config, problem)
                else:
                    module, new = auto.from_config(config, **safe), []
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
        head = head_of(module, problem)
        if self.pretrained and head and len(labels) == problem.output_shape[0] > 1 and not set(head) & set(new):
            with blaming(f"model {self.name}: {self.source!r}"):
                module.config.id2label = dict(enumerate(self.match_labels(module, labels, problem)))
            module.config.label2id = {label: number for number, label in module.config.id2label.items()}
        module.name_or_path = module.config.name_or_path = self.source
        return module.float(), new

    def _changes(self, problem: Problem) -> dict[str, Any]:
        per_token = len(problem.output_shape) > 1
        changes: dict[str, Any] = {"use_cache": False} if per_token else {"num_labels": problem.output_shape[0]}
        if problem.vocabulary is not None and not self.pretrained:
            changes["vocab_size"] = problem.vocabulary
        # Padding that was added to the vocabulary has no row yet.
        if problem.padding is not None and not (self.pretrained and (problem.names or ())[-1:] == (PADDING,)):
            changes["pad_token_id"] = problem.padding
        return changes

    def _pretrained(self, auto: Any, config: Any, problem: Problem) -> tuple[Any, list[str]]:
        options = {"ignore_mismatched_sizes": True, "output_loading_info": True, "use_safetensors": True}
        load = partial(auto.from_pretrained, problem.folder, config=config, trust_remote_code=False, **options)
        module, report = load()
        body = f"{module.base_model_prefix}."
        lacking = {name.removeprefix(body) for name in report["missing_keys"] if name.startswith(body)}
        unwrapped = {name: re.sub(WRAPPERS, "", name) for name in report["unexpected_keys"]}
        prefix = prefix_of(unwrapped.values(), lacking).removesuffix(body)
        renamed = {name: each.removeprefix(prefix) for name, each in unwrapped.items()}
        if mapping := {f"^{re.escape(name)}$": each for name, each in renamed.items() if each != name}:
            module, report = load(key_mapping=mapping)
        return module, [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]

    def _require_own_tokenizer(self, problem: Problem, size: int) -> None:
        """To the model, the ids of any other would be the wrong words."""
        assert problem.folder and problem.vocabulary
        names, count = problem.names or (), problem.vocabulary
        if names[-1:] == (PADDING,):  # added to a vocabulary in which no id was free
            names, count = names[:-1], count - 1
        fault = f"it has {size:,} tokens and the data {count:,}"
        if names[:2] == (PADDING, UNKNOWN):
            fault = "the data's vocabulary is made from its own texts"
        elif count <= size and names and has_vocabulary(files_in(problem.folder)):
            own = token_names(load_tokenizer(self.source, problem.folder))
            if names[: len(own)] == own:
                return
            for number, (its, theirs) in enumerate(zip(own, names, strict=False)):
                if its != theirs:
                    fault = f"the id {number} is its token {its!r}, and the data's {theirs!r}"
                    break
        elif 0.9 * size <= count <= size:  # many models have a few spare rows
            return
        remedy = "" if names else f", or if the ids are its own already, vocabulary: {size}"
        raise InputError(
            f"model {self.name}: {self.source!r} needs its own tokenizer, but {fault}. "
            f"Give the data set that tokenizer{remedy}"
        )


def _labels_in(config: Any) -> list[str]:
    """By output. People often fill in only one of the two mappings."""
    labels = [str(label) for _, label in sorted(config.id2label.items())]
    numbers = config.label2id or {}
    if all(label.startswith("LABEL_") for label in labels) and len(numbers) == len(labels):
        return sorted(numbers, key=lambda label: int(numbers[label]))
    return labels


def _moved_padding(padding: int, to_front: bool, module: nn.Module, inputs: tuple[Tensor, ...]) -> Any:
    """A classifier answers from its first position, or in XLNet's case from its last."""
    if len(inputs) != 1:
        return None
    return inputs[0].gather(1, ((inputs[0] == padding) != to_front).argsort(dim=1, stable=True))


def _masked(padding: int, positions: bool, module: nn.Module, inputs: tuple[Tensor, ...], named: dict[str, Any]) -> Any:
    """Attention passes over the padding, unless the caller brings a mask. With `positions`, so does their count."""
    if len(inputs) != 1:
        return None
    mask = (inputs[0] != padding).long()
    counted = {"position_ids": (mask.cumsum(dim=1) - 1).clamp_min(0)} if positions else {}
    return inputs, {"attention_mask": mask} | counted | named
