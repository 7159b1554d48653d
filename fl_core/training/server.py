"""The server: it holds the parameters, the public set and the defence's memory, and takes the step."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from fl_core.contracts.attack import Forgery
from fl_core.contracts.defense import Aggregate, Context
from fl_core.contracts.optimizers import Rates, ServerStep
from fl_core.contracts.probe import Probe
from fl_core.ground.seeding import torch_seed
from fl_core.ground.state import State, nest, part
from fl_core.ground.streams import stream
from fl_core.material.data.public import PublicSet
from fl_core.material.models.network import Network
from fl_core.material.updates import Updates
from fl_core.settings import Settings
from fl_core.training.cohorts import Cohort


class Server:
    """`sizes` holds each client's true number of samples."""

    def __init__(self, settings: Settings, network: Network, public: PublicSet, sizes: np.ndarray) -> None:
        self._settings, self._network = settings, network
        self._samples, self._donors = public.samples.to(network.device), public.donors
        self._most_samples = settings.max_samples or sizes.max()
        self._sizes = np.minimum(sizes, self._most_samples).astype(float)
        batches = float(np.ceil(sizes / settings.batch_size).mean())
        self._local_steps = round(settings.local_epochs * batches) if settings.local_epochs else settings.local_steps
        self.assumed_f = settings.assumed_f
        self.parameters = network.initial.clone()
        self.previous: Tensor | None = None
        # A defence is handed the optimiser, and must not learn the trial's seed from it.
        self._optimizer_seed = torch_seed(stream(settings.seed, "server optimizer"))
        self._optimizer_state: State = {}
        self._memory: State = {}
        self._probes: dict[int, Probe] = {}

    def probe(self, round: int) -> Probe:
        """The same one until the next step."""
        if round not in self._probes:
            self._probes = {round: self._new_probe(round)}
        return self._probes[round]

    def _new_probe(self, round: int) -> Probe:
        settings, step = self._settings, self._step_in(round)
        return Probe(
            self._network,
            self.parameters,
            step.rates.lr,
            self._samples,
            self._donors,
            settings.batch_size,
            self._local_steps,
            settings.client_optimizer,
            step,
        )

    def prepare(self, cohort: Cohort) -> Context:
        """The defence's context for a round, with the work done that needs no updates."""
        settings = self._settings
        context = Context(
            f=self.assumed_f,
            rng=_without_seed(stream(settings.seed, "defense", cohort.round)),
            round=cohort.round,
            state=self._memory,
            previous=self.previous,
            senders=None if len(cohort.senders) == settings.clients else cohort.senders,
            clients=settings.clients,
            public=self.probe(cohort.round),
        )
        state = settings.defense.prepare(len(cohort.senders), context)
        return context if state is context.state else replace(context, state=state)

    def claims(self, cohort: Cohort, forgery: Forgery | None = None) -> np.ndarray:
        """The samples that each sender is believed to hold: what it says, from 1 up to the bound."""
        settings, counts = self._settings, self._sizes[cohort.senders]
        if forgery and forgery.counts is not None:
            claimed = np.resize(np.asarray(forgery.counts, float), cohort.byzantine.sum())
            counts[cohort.byzantine] = np.nan_to_num(claimed, nan=1).clip(1, self._most_samples)
        elif settings.weighting == "samples" and settings.attackers_claim == "most":
            counts[cohort.byzantine] = self._most_samples
        return counts

    def stacked(self, rows: Tensor, senders: np.ndarray, counts: np.ndarray | None = None) -> Updates:
        """`counts` are by default the true ones."""
        counts, weighted = self._sizes[senders] if counts is None else counts, self._settings.weighting == "samples"
        return Updates(rows, senders=senders, counts=counts, layout=self._network.layout, weighted=weighted)

    def step(self, round: int, aggregate: Aggregate) -> None:
        # A copy, since a view would keep the whole stack alive.
        self.previous, self._memory = aggregate.vector.to(self.parameters.dtype, copy=True), aggregate.state
        step, self._probes = self.probe(round).server, {}
        assert step
        self.parameters, self._optimizer_state = step.take(self.parameters, self.previous)

    def export_state(self) -> State:
        previous = {} if self.previous is None else {"previous": self.previous}
        nested = nest("optimizer", self._optimizer_state) | nest("defense", self._memory)
        return {"parameters": self.parameters, **previous, **nested}

    def restore_state(self, state: State) -> None:
        self.parameters, self.previous = state["parameters"], state.get("previous")
        self._optimizer_state, self._memory, self._probes = part("optimizer", state), part("defense", state), {}

    def _step_in(self, round: int) -> ServerStep:
        settings = self._settings
        rates = Rates(
            settings.lr_in(round),
            settings.server_lr,
            settings.server_momentum,
            settings.weight_decay,
            seed=self._optimizer_seed,
            round=round,
        )
        return ServerStep(settings.server_optimizer, rates, self._network.layout, self._optimizer_state)


def _without_seed(rng: np.random.Generator) -> np.random.Generator:
    """The same draws. A generator shows the seed that it was made from, and the attackers follow from the trial's."""
    state = rng.bit_generator.state
    twin = np.random.default_rng(state["state"]["state"])
    twin.bit_generator.state = state
    return twin
