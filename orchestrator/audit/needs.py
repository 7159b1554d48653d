"""Whether a defence relies on being told the number of attackers. It is tried, since a plug-in does not say."""

import torch

from fl_core.ground.threads import pinned_threads
from fl_core.settings import Settings
from fl_core.training.trial import Trial
from orchestrator.space.preflight import Preflight

_ROUNDS = 3


def reads_f(settings: Settings, preflight: Preflight) -> bool:
    """True if a few rounds end differently, or cannot run, once the server is told that nobody attacks."""

    def loss(assumed: int) -> float | None:
        short = settings.model_copy(update={"rounds": _ROUNDS, "assumed_byzantine": assumed})
        trial = Trial(short, preflight.data(settings), torch.device("cpu"), None, preflight.model_files(settings))
        trial.advance()
        return trial.result.rounds[-1]["test_loss"]

    try:
        with pinned_threads(1):
            return loss(0) != loss(settings.assumed_f)
    except Exception:  # whatever a plug-in raises at f = 0, it has read f
        return True
