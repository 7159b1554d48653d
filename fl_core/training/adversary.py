"""The adversary: it decides what an attack may see, and keeps the attack's memory."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.attack import Forgery, View
from fl_core.contracts.probe import Probe
from fl_core.ground.state import State
from fl_core.ground.streams import stream
from fl_core.material.data.samples import Samples
from fl_core.material.updates import Updates
from fl_core.settings import Settings
from fl_core.training.roles import Roles

_OWN_SAMPLES = 2000  # enough to estimate a gradient or a loss, and small enough to copy


class Adversary:
    def __init__(self, settings: Settings, train: Samples, shards: list[np.ndarray], device: torch.device) -> None:
        self._settings = settings
        self.memory: State = {}
        # Its own data is that of the last f clients, whichever clients it holds in a round.
        owned = np.concatenate(shards[-max(settings.byzantine, 1) :])
        self._own = train.take(stream(settings.seed, "adversary data").permutation(owned)[:_OWN_SAMPLES]).to(device)
        self._visibility = stream(settings.seed, "visibility").permutation(settings.clients)

    def forge(self, roles: Roles, honest: Updates, stack: Tensor, public: Probe, previous: Tensor | None) -> Forgery:
        """What the Byzantine clients send in place of their rows of `stack`."""
        settings, attack = self._settings, self._settings.attack
        senders = roles.senders[~roles.byzantine]
        if settings.visible_honest is not None and settings.visible_honest < honest.n:
            seen = np.sort(np.argsort(self._visibility[senders])[: settings.visible_honest])
            honest, senders = honest.subset(seen), senders[seen]
        view = View(
            honest=honest,
            n=len(roles.senders),
            f=int(roles.byzantine.sum()),
            assumed_f=settings.assumed_f,
            rng=stream(settings.seed, "adversary", roles.round),
            round=roles.round,
            state=self.memory,
            previous=previous,
            senders=senders,
            defense=settings.defense,
            own_updates=stack[np.flatnonzero(roles.byzantine)] if attack.uses_own_updates else None,
            own_data=replace(public, samples=self._own, donors=[np.arange(len(self._own))]),
            public=public if attack.knows_public_data else None,
            public_classes=tuple(public.samples.y.unique().tolist()) if attack.knows_public_classes else None,
            byzantine=roles.byzantine,
            participants=None if len(roles.senders) == settings.clients else roles.senders,
            clients=settings.clients,
        )
        forgery = attack.apply(view)
        self.memory = forgery.state
        return forgery
