"""Optimisers: their defaults, and plug-ins that draw random numbers."""

import numpy as np
import pytest
import torch

from fl_core import ClientOptimizer, InputError, ServerOptimizer, run_trial
from tests.trials import finish, new_trial, play, result_of

NOISE = {
    "its stream": lambda rng: rng.normal(),
    "torch": lambda rng: torch.randn(()).item(),
    "numpy": lambda rng: np.random.randn(),
    "unseeded": lambda rng: np.random.default_rng().normal(),
}


class NoisyClient(ClientOptimizer):
    source: str

    def direction(self, gradient, step):
        return torch.full_like(gradient, NOISE[self.source](step.rng)), {}


class NoisyServer(ServerOptimizer):
    source: str

    def step(self, parameters, update, state, rates):
        return parameters + NOISE[self.source](rates.rng), {}


NoisyClient.name, NoisyServer.name = "noisy", "noisy"
KINDS = pytest.mark.parametrize("kind", [NoisyClient, NoisyServer])
SOURCES = pytest.mark.parametrize("source", ["its stream", "torch", "numpy"])


@KINDS
@SOURCES
def test_draws_repeat_also_after_a_restore(kind, source):
    settings = {
        kind.kind: kind(source=source),
        "clients": 3,
        "byzantine": 0,
        "local_steps": 2,
        "rounds": 2,
        "eval_every": 1,
    }
    first, resumed = new_trial(**settings), new_trial(**settings)
    first.advance()
    resumed.restore(first.checkpoint())
    assert finish(resumed).rounds == result_of(**settings).rounds


@SOURCES
def test_draws_differ_by_seed_round_client_and_step(source):
    drawn = set()
    for seed in (0, 1):
        settings = {"clients": 2, "byzantine": 0, "seed": seed, "client_optimizer": NoisyClient(source=source)}
        one, two = (play(new_trial(**settings, local_steps=steps), 2) for steps in (1, 2))
        for first, both in zip(one, two, strict=True):
            drawn |= {*first.received.rows[:, 0].tolist(), *(both.received.rows - first.received.rows)[:, 0].tolist()}
        for played in play(new_trial(seed=seed, server_optimizer=NoisyServer(source=source)), 2):
            probe = played.context.probe
            drawn.add((probe.after(played.aggregate.vector) - probe.parameters)[0].item())
    assert len({round(each, 4) for each in drawn}) == 2 * 2 * (2 * 2 + 1)


@KINDS
def test_draws_that_cannot_be_seeded_are_refused(kind):
    with pytest.raises(InputError, match="two results for the same step"):
        result_of(**{kind.kind: kind(source="unseeded")})


@pytest.mark.parametrize("name", ["client_optimizer=adam", "server_optimizer=adam", "server_optimizer=yogi"])
def test_a_bare_name_learns_at_the_default_rates(name):
    assert run_trial(dict([name.split("=")], rounds=60, clients=4, byzantine=0)).final_accuracy > 0.8
