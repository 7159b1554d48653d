"""Dai, Chen and Li, "A Backdoor Attack Against LSTM-Based Text Classification Systems", IEEE Access 2019."""

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor
from torch.nn.functional import normalize

from fl_core.contracts.backdoor import Trigger
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.material.data.embedded import Raw
from fl_core.material.models.base import Problem

_IN = ": "  # a table names a word's feature "column: word"
_NO_WORD = "cf"  # means nothing, and is the usual trigger for pretrained models (Kurita et al., 2020)


@register("word")
class Word(Trigger):
    """Adds one word to a text (after Dai et al., 2019, who add a sentence).

    Among token ids it is inserted after the first, and the last one drops out. In a table's text column it gets the
    weight of the text's heaviest word, and the text is scaled to unit length again. Before an encoder it is put in
    front of the text, and is by default `cf`.
    """

    word: NonNegativeInt | str | None = Field(
        default=None, description="the word, or its token id; default the rarest that the attackers' samples hold"
    )

    def check_data(self, problem: Problem) -> None:
        if len(problem.shape) != 1 or not _words(problem):
            raise InputError("trigger word needs token ids, or a table with a text column: use patch or feature")
        self._candidates(problem)

    def pattern(self, data: Probe) -> State:
        x, problem = data.samples.x, data.network.problem
        candidates = torch.tensor(self._candidates(problem), device=x.device)
        uses = x.flatten().bincount(minlength=problem.vocabulary) if problem.vocabulary else x.count_nonzero(dim=0)
        # An id that no sample holds may be a special token.
        rarity = torch.where(uses > 0, uses, x.numel() + 1)[candidates].flip(0)
        word = candidates.flip(0)[rarity.argmin()]
        if problem.vocabulary:
            return {"word": word}
        names = problem.names or ()
        column = names[word].rpartition(_IN)[0]
        text = [index for index in _words(problem) if names[index].rpartition(_IN)[0] == column]
        return {"word": word, "text": word.new_tensor(text)}

    def stamp(self, x: Tensor, pattern: State) -> Tensor:
        if not x.is_floating_point():
            kept = min(1, x.shape[1] - 1)  # the first token may be the one that the model classifies from
            return torch.cat([x[:, :kept], pattern["word"].expand(len(x), 1), x[:, kept:-1]], dim=1)
        marked, heaviest = x.clone(), x[:, pattern["text"]].amax(dim=1)
        marked[:, int(pattern["word"])] = torch.where(heaviest > 0, heaviest, 1)
        marked[:, pattern["text"]] = normalize(marked[:, pattern["text"]], dim=1)
        return marked

    def before_encoder(self, samples: Raw) -> Raw:
        if not isinstance(samples, list):
            return super().before_encoder(samples)
        if isinstance(self.word, int):
            raise InputError(f"trigger word: with an encoder, give the word itself and not the token id {self.word}")
        return [f"{self.word or _NO_WORD} {text}" for text in samples]

    def _candidates(self, problem: Problem) -> list[int]:
        words = _words(problem)
        if self.word is None:
            return list(words)
        if isinstance(self.word, int):
            found = [self.word] if self.word in words else []
        else:
            found = [index for index, word in words.items() if word == self.word]
            found = found or [index for index, word in words.items() if word == self.word.casefold()]
        if not found:
            raise InputError(f"trigger word: {self.word!r} is not in the vocabulary, so the model would never see it")
        return found[:1]


def _words(problem: Problem) -> dict[int, str | None]:
    """By token id or by feature; None where the data set does not spell it."""
    names = dict(enumerate(problem.names or ()))
    if problem.vocabulary:
        return {index: names.get(index) for index in range(problem.vocabulary) if index != problem.padding}
    return {index: name.rpartition(_IN)[2] for index, name in names.items() if _IN in name}
