"""Language modelling."""

from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.base import Dataset
from fl_core.material.data.samples import Samples
from fl_core.material.tasks.base import IGNORED, Task


@register("next_token")
class NextToken(Task):
    """At each position of a sequence of token ids, the id that follows. Labels and padding play no part.

    The accuracy is the share of tokens that are predicted rightly. It also records `perplexity`.
    """

    def output_shape(self, data: Dataset) -> tuple[int, ...]:
        if data.vocabulary is None or len(data.shape) != 1 or data.shape[0] < 2:
            raise InputError(
                f"task = {self.name} needs sequences of at least two token ids: "
                "use the data set text, or a Dataset with tokens=True"
            )
        return (*data.shape, data.vocabulary)

    def targets(self, samples: Samples, padding: int | None) -> Tensor:
        following = samples.x[:, 1:]
        if padding is not None:
            following = following.masked_fill((following == padding) | (samples.x[:, :-1] == padding), IGNORED)
        return pad(following, (0, 1), value=IGNORED)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        total = cross_entropy(outputs.flatten(0, 1), targets.flatten(), ignore_index=IGNORED, reduction="sum")
        return total / (targets != IGNORED).sum().clamp_min(1)

    def default_metrics(self, data: Dataset) -> tuple[str, ...]:
        return ("perplexity",)
