"""The server: it holds the parameters, the public set and the defence's memory, and takes the step."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.defense import Aggregate, Context
from fl_core.contracts.probe import Probe
from fl_core.ground.state import State, nest, part
from fl_core.ground.streams import stream
from fl_core.material.data.public import PublicSet
from fl_core.material.models.network import Network
from fl_core.settings import Settings


class Server:
    def __init__(self, settings: Settings, network: Network, public: PublicSet) -> None:
        self._settings, self._network = settings, network
        self._samples, self._donors = public.samples.to(network.device), public.donors
        self.parameters = network.initial.clone()
        self.previous: Tensor | None = None
        self._velocity = torch.zeros_like(self.parameters)
        self._memory: State = {}

    def prepare(self, round: int, senders: np.ndarray) -> Context:
        """The defence's context for a round, with the work done that needs no updates."""
        settings = self._settings
        probe = Probe(
            self._network,
            self.parameters,
            settings.lr_in(round),
            self._samples,
            self._donors,
            settings.batch_size,
            settings.local_steps,
        )
        context = Context(
            f=settings.assumed_f,
            rng=stream(settings.seed, "defense", round),
            round=round,
            state=self._memory,
            previous=self.previous,
            senders=None if len(senders) == settings.clients else senders,
            clients=settings.clients,
            public=probe,
        )
        return replace(context, state=settings.defense.prepare(len(senders), context))

    def step(self, round: int, aggregate: Aggregate) -> None:
        settings = self._settings
        # A copy, since a view would keep the whole stack alive.
        direction = self.previous = aggregate.vector.to(self.parameters.dtype, copy=True)
        self._memory = aggregate.state
        if settings.server_momentum:
            direction = self._velocity = torch.lerp(direction, self._velocity, settings.server_momentum)
        if settings.weight_decay:
            direction = torch.add(direction, self.parameters, alpha=settings.weight_decay)
        self.parameters = torch.add(self.parameters, direction, alpha=-settings.lr_in(round))

    def export_state(self) -> State:
        previous = {} if self.previous is None else {"previous": self.previous}
        return {
            "parameters": self.parameters,
            "velocity": self._velocity,
            **previous,
            **nest("defense", self._memory),
        }

    def restore_state(self, state: State) -> None:
        self.parameters, self._velocity, self.previous = (
            state["parameters"],
            state["velocity"],
            state.get("previous"),
        )
        self._memory = part("defense", state)
