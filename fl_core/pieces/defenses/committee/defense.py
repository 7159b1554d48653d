"""A committee of one member for each client (ours). docs/committees.md has the proof of its floor."""

from dataclasses import fields
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from fl_core.contracts.client import Client, Handout
from fl_core.contracts.defense import Aggregate, Context, Defense
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import Infeasible
from fl_core.ground.limits import MOST_STEPS
from fl_core.ground.registry import register
from fl_core.ground.state import part
from fl_core.material.data.samples import Samples
from fl_core.material.models.network import Network
from fl_core.material.updates import Updates
from fl_core.pieces.defenses.committee.distillation import distilled
from fl_core.pieces.defenses.committee.features import Features, Kind, usual_kind
from fl_core.pieces.defenses.committee.members import Members, fit_member
from fl_core.pieces.defenses.committee.pooling import can_win, pooled, pooled_range, require_majority
from fl_core.pieces.defenses.committee.voters import Voters

_OWN_PER_CLASS, _MOST_OWN, _PUBLIC_PER_CLASS, _MOST_PUBLIC = 300, 2000, 10, 1000
_MOST_MEMBERS = 2000
_TO_LOGITS = 8


@register("committee")
class CommitteeDefense(Defense):
    """Each client sends one small model of its classes, and a trimmed mean of their scores answers (ours).

    It proves a floor under its accuracy. It ignores the learning rate, and uses the public set if there is one.
    """

    needs_classes: ClassVar[bool] = True
    uses_public_data = True
    weighting = "Every member counts equally, so a claim of many samples changes nothing."

    features: Kind | Literal["auto"] = Field(
        default="auto",
        description="what members are fitted on: the inputs, a picture's edges, or the untrained model's last hidden "
        "layer; auto is model for one with pretrained weights, and edges for pictures from 16 pixels on",
    )
    distill: int = Field(
        default=0, ge=0, le=MOST_STEPS, description="deploy the one model, taught for so many steps; it has no floor"
    )

    @property
    def needs_public_data(self) -> bool:
        return self.distill > 0

    def check_population(self, clients: int, total_f: int) -> None:
        require_majority(self.name, clients, total_f, "clients")
        if clients > _MOST_MEMBERS:
            raise Infeasible(f"{self.name} keeps a member for each client, and takes at most {_MOST_MEMBERS} of them")

    def check_holders(self, holders: np.ndarray, total_f: int) -> None:
        if np.count_nonzero(holders > total_f) < 2:
            raise Infeasible(
                f"{self.name} has a floor only for a class that more than f = {total_f} honest clients hold, but the "
                f"classes have from {holders.min()} to {holders.max()} holders"
            )

    def hand_out(self, context: Context) -> Handout:
        assert context.clients
        asked = np.ones(context.clients, bool)
        asked[list(map(int, part("member", context.state)))] = False
        public = _public_samples(context.probe) if asked.any() else None
        return Handout(instructions=vars(public) if public is not None else {}, asked=asked, wants_updates=False)

    def client_report(self, client: Client) -> Tensor:
        public, classes = Samples(**client.instructions), client.network.classes
        most = max(min(_OWN_PER_CLASS, _MOST_OWN // len(client.labels.unique())), 1)
        own = client.samples(some_of_each_class(client.labels, most, client.rng))
        features = self.features_for(client.network, public.x)(torch.cat([own.x, public.x]))
        return fit_member(features, torch.cat([own.y, public.y]), own.y.bincount(minlength=classes)).row()

    def apply(self, updates: Updates, context: Context) -> Aggregate:
        reports = context.reports
        assert reports
        new = {f"member/{sender}": row for sender, row in zip(reports.senders, reports.rows, strict=True)}
        return Aggregate(torch.zeros_like(updates.row(0)), state={**context.state, **new})

    def deployed_module(self, context: Context) -> nn.Module:
        probe, rows = context.probe, part("member", context.state)
        members = Members.of_rows(torch.stack(list(rows.values())), probe.network.classes)
        features = self.features_for(probe.network, _public_samples(probe).x)
        panel = Panel(features, members, np.array(list(map(int, rows))), context.total_f or 0)
        return distilled(panel, probe, self.distill, context.rng) if self.distill else panel

    def features_for(self, network: Network, public: Tensor) -> Features:
        return Features(usual_kind(network) if self.features == "auto" else self.features, network, public)


class Panel(Voters):
    """The deployed committee. `senders` are the clients behind its members."""

    def __init__(self, features: Features, members: Members, senders: np.ndarray, f: int) -> None:
        super().__init__()
        self.features, self._senders, self._f = features, senders, f
        for name, value in vars(members).items():
            self.register_buffer(name, value)

    def forward(self, x: Tensor) -> Tensor:
        return _TO_LOGITS * pooled(self.votes_to_answer(x), self._f)

    def possible_answers(self, x: Tensor, attackers: np.ndarray) -> Tensor:
        free = torch.from_numpy(attackers[self._senders]).to(x.device)
        return can_win(*pooled_range(self.votes_to_certify(x), self._f, free))

    def votes(self, x: Tensor) -> Tensor:
        return Members(*(self.get_buffer(each.name) for each in fields(Members))).scores(self.features(x))


def some_of_each_class(labels: Tensor, most: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of at most so many."""
    order = rng.permutation(len(labels))
    shuffled = labels.cpu().numpy()[order]
    return np.concatenate([order[:0], *(order[shuffled == label][:most] for label in np.unique(shuffled))])


def _public_samples(probe: Probe) -> Samples:
    """Few, and the same in every round. Many would make all members alike, and leave little of the clients' samples."""
    most = max(min(_PUBLIC_PER_CLASS, _MOST_PUBLIC // probe.network.classes), 1)
    return probe.samples.take(some_of_each_class(probe.samples.y, most, np.random.default_rng(0)))
