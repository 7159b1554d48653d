"""What a committee's predictors share."""

from abc import abstractmethod

import torch
from torch import Tensor

from fl_core.contracts.certificate import Certified


class Voters(Certified):
    """An answer and the certificate that follows it need the same votes, which are most of the cost of both."""

    def __init__(self) -> None:
        super().__init__()
        self._latest: tuple[Tensor, Tensor] | None = None

    @abstractmethod
    def votes(self, x: Tensor) -> Tensor:
        """`(members, samples, classes)`"""

    def votes_to_answer(self, x: Tensor) -> Tensor:
        votes = self.votes(x)
        self._latest = x.detach().clone(), votes.detach()
        return votes

    def votes_to_certify(self, x: Tensor) -> Tensor:
        latest, self._latest = self._latest, None
        return latest[1] if latest and latest[0].device == x.device and torch.equal(latest[0], x) else self.votes(x)
