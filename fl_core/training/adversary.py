"""The adversary: it decides what an attack may see, and keeps the attack's memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.attack import Forgery, View, forge
from fl_core.contracts.poisoning import RoundStart
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import Infeasible
from fl_core.ground.state import State
from fl_core.ground.streams import stream
from fl_core.material.data.base import Dataset
from fl_core.material.data.samples import Samples
from fl_core.material.updates import Updates
from fl_core.pieces.attacks.shared import WithinSpread
from fl_core.settings import Settings
from fl_core.training.cohorts import Cohort, first_attackers
from fl_core.training.server import Server

_OWN_SAMPLES = 2000  # enough to estimate a gradient or a loss, and small enough to copy


class Adversary:
    def __init__(self, settings: Settings, data: Dataset, shards: list[np.ndarray], device: torch.device) -> None:
        train, self._embedded_triggers = Samples.sharing(data.x_train, data.y_train), data.embedded_triggers
        _require_spread(settings)
        self._settings, self._train, self._shards, self._device = settings, train, shards, device
        self.memory: State = {}
        self._visibility = stream(settings.seed, "visibility").permutation(settings.clients)
        first = np.flatnonzero(first_attackers(settings))
        self._first = first if len(first) else np.array([settings.clients - 1])
        self._held, self._prepares = b"", settings.attack.overrides("prepare")
        self._servable = cache(partial(settings.attack.servable, settings.cohort_size))

    def prepare(self, cohort: Cohort, server: Server) -> State:
        """Tell the attack that a round begins. Returns its instructions for its clients."""
        settings = self._settings
        if not self._prepares:
            return {}
        start = RoundStart(
            round=cohort.round,
            n=len(cohort.senders),
            attackers=cohort.attackers,
            drawn=cohort.senders[cohort.byzantine],
            rng=stream(settings.seed, "adversary prepares", cohort.round),
            state=self.memory,
            previous=server.previous,
            own_data=self._own_data(cohort, server.probe(cohort.round)),
            embedded_triggers=self._embedded_triggers,
        )
        preparation = settings.attack.prepare(start)
        self.memory = preparation.state
        return preparation.instructions

    def forge(self, cohort: Cohort, honest: Updates | None, stack: Tensor, server: Server) -> Forgery:
        """Write what the Byzantine clients send into their rows of `stack`.

        In a cohort with more attackers than the attack can serve, the further ones copy the first ones.
        """
        (rows,) = cohort.byzantine.nonzero()
        crafted_for = rows[: self._servable(len(rows))]
        forgery = forge(self._settings.attack, self._view(cohort, crafted_for, honest, stack, server))
        self.memory = forgery.state
        forged = (forgery.rows,) if forgery.rows.ndim == 1 else forgery.rows
        for row, update in zip(rows.tolist(), cycle(forged)):
            stack[row] = update
        return forgery

    def _view(self, cohort: Cohort, rows: np.ndarray, honest: Updates | None, stack: Tensor, server: Server) -> View:
        settings, attack, n = self._settings, self._settings.attack, len(cohort.senders)
        rng, public = stream(settings.seed, "adversary", cohort.round), server.probe(cohort.round)
        own_data, byzantine = self._own_data(cohort, public), np.zeros(n, bool)
        byzantine[rows] = True
        if honest is None:  # it sees what its own data would honestly give
            honest = server.stacked(own_data.simulated_updates(n - len(rows), rng), cohort.senders[~byzantine])
        if settings.visible_honest is not None and settings.visible_honest < honest.n:
            honest = honest.subset(np.sort(np.argsort(self._visibility[honest.senders])[: settings.visible_honest]))
        return View(
            honest=honest,
            n=n,
            f=len(rows),
            assumed_f=server.assumed_f,
            rng=rng,
            round=cohort.round,
            state=self.memory,
            previous=server.previous,
            senders=honest.senders,
            defense=settings.defense,
            own_updates=stack[rows] if attack.uses_own_updates else None,
            own_data=own_data,
            public=public if attack.knows_public_data else None,
            public_classes=tuple(public.samples.y.unique().tolist()) if attack.knows_public_classes else None,
            byzantine=byzantine,
            participants=None if n == settings.clients else cohort.senders,
            clients=settings.clients,
            counts=server.claims(cohort),
            ranks=cohort.attackers.searchsorted(cohort.senders[rows]),
            attackers=len(cohort.attackers),
        )

    def _own_data(self, cohort: Cohort, public: Probe) -> Probe:
        """With the samples of the clients that it holds, or of its first ones in a round where it holds none."""
        held = cohort.attackers if len(cohort.attackers) else self._first
        if held.tobytes() != self._held:
            owned, seed = np.concatenate([self._shards[client] for client in held]), self._settings.seed
            train, device = self._train, self._device
            self._held = held.tobytes()
            self._own = _Deferred(
                min(len(owned), _OWN_SAMPLES),
                lambda: train.take(stream(seed, "adversary data").permutation(owned)[:_OWN_SAMPLES]).to(device),
            )
        return replace(public, samples=self._own, donors=[np.arange(len(self._own))])


def _require_spread(settings: Settings) -> None:
    if settings.byzantine and 1 in (settings.visible_honest, settings.clients - settings.byzantine):
        for part in settings.attack.parts():
            if isinstance(part, WithinSpread):
                raise Infeasible(f"{part.name} moves by the honest updates' spread, but it would see only one of them")


class _Deferred(Samples):
    """Copied when they are first read. Most attacks never read them, and a schedule may change them every round."""

    def __init__(self, size: int, copy: Callable[[], Samples]) -> None:
        vars(self).update(_size=size, _copy=copy)

    def __len__(self) -> int:
        return int(vars(self)["_size"])

    def __getattr__(self, name: str) -> Tensor:
        if name not in ("x", "y"):
            raise AttributeError(name)
        vars(self).update(vars(vars(self)["_copy"]()))
        return vars(self)[name]
