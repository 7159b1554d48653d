"""Zhang, Cao, Jia and Gong, "FLDetector: Defending Federated Learning Against Model Poisoning Attacks via Detecting
Malicious Clients", KDD 2022."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from fl_core.contracts.defense import AS_ITS_RULES, Aggregate, Context, Rule, context_for, largest_f
from fl_core.ground.registry import ByName, register
from fl_core.ground.state import State, nest, part
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import distance, to_numpy
from fl_core.pieces.defenses.arithmetic import inner_products, trainable
from fl_core.pieces.defenses.screened import Screened
from fl_core.pieces.rules.comed import Comed

_REFERENCES = 10
_TINY, _HUGE = 1e-30, 1e100


@register("fldetector")
class FlDetector(Screened):
    """Predicts each update from its sender's last, and drops the clients that keep straying (Zhang et al., 2022).

    The paper waits 60 rounds, judges once, and starts training again without those that it has caught. Here it
    judges anew in each round, so a false alarm costs little and it need not wait.
    """

    remembers_clients = True
    weighting = AS_ITS_RULES

    rule: Annotated[Rule, ByName] = Field(default=Comed(), description="aggregates the updates that are kept")
    window: int = Field(default=10, ge=1, le=100, description="N, the rounds behind the Hessian and behind a score")
    start: PositiveInt | Literal["auto"] = Field(
        default="auto",
        description="scoring begins after this round, and dropping a window later; auto: both in round 3",
    )
    drops: Literal["minority", "any"] = Field(
        default="minority",
        description="any also drops a majority, which noisy honest clients are beside calm attackers",
    )

    def check_rows(self, n: int, f: int) -> None:
        self.rule.check(n, f)

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        rows, state = trainable(updates), dict(context.state)
        parameters = context.parameters(self.name)[: rows.shape[1]].clone()
        waiting, judging = (0, 0) if self.start == "auto" else (self.start, self.start + self.window)
        if context.round > waiting and "steps" in state:
            state |= self._errors(rows, updates.senders, parameters, state)
        kept = np.arange(updates.n)
        if context.round >= judging:
            scores = [float(state[key].mean()) if (key := f"errors/{i}") in state else np.nan for i in updates.senders]
            kept = np.flatnonzero(~_suspects(np.array(scores), context.rng))
        f = largest_f(self.rule, len(kept), context.f)
        if f is None or (self.drops == "minority" and 2 * len(kept) <= updates.n):
            kept, f = np.arange(updates.n), context.f
        rest = updates if len(kept) == updates.n else updates.subset(kept)
        result = self.rule.apply(rest, replace(context_for(rest, context), f=f, state=part("rule", state)))

        for sender, row in zip(updates.senders, rows, strict=True):
            state |= {f"update/{sender}": row.clone(), f"at/{sender}": parameters}
        state |= self._curvature(parameters, result.vector[: len(parameters)].clone(), state)
        metrics = {**result.metrics, "fldetector.dropped": updates.n - len(kept)}
        return Aggregate(result.vector, updates.weights_among(kept), state | nest("rule", result.state), metrics)

    def _errors(self, rows: Tensor, senders: np.ndarray, parameters: Tensor, state: State) -> State:
        """The latest errors of each client that was seen before, each in units of its round's mean error."""
        known = {sender: row for sender, row in zip(senders, rows, strict=True) if f"update/{sender}" in state}
        if not known:
            return {}
        moves = parameters - torch.stack([state[f"at/{sender}"] for sender in known])
        drifts = _hessian_times(moves, state["steps"], state["changes"])
        errors = torch.tensor(
            [distance(known[i], state[f"update/{i}"] + drift) for i, drift in zip(known, drifts, strict=True)],
            dtype=torch.float64,
        ).clamp_(_TINY, _HUGE)
        return {
            f"errors/{sender}": torch.cat([state.get(f"errors/{sender}", error[:0]).cpu(), error])[-self.window :]
            for sender, error in zip(known, (errors / errors.mean()).split(1), strict=True)
        }

    def _curvature(self, parameters: Tensor, aggregate: Tensor, state: State) -> State:
        """The latest steps of the model, each with the change of the aggregate that came with it."""
        memory = {"parameters": parameters, "aggregate": aggregate}
        if "parameters" in state and (step := parameters - state["parameters"]).any():
            for key, new in (("steps", step[None]), ("changes", (aggregate - state["aggregate"])[None])):
                memory[key] = torch.cat([state.get(key, new[:0]), new])[-self.window :]
        return memory


def _hessian_times(vectors: Tensor, steps: Tensor, changes: Tensor) -> Tensor:
    """For each row, by the compact form of L-BFGS (Byrd, Nocedal and Schnabel, 1994)."""
    both, m = torch.cat([steps, changes]), len(steps)
    gram = inner_products(both)
    crossed = gram[:m, m:]
    sigma, lower = crossed[-1, -1] / gram[m - 1, m - 1], np.tril(crossed, -1)
    middle = np.block([[sigma * gram[:m, :m], lower], [lower.T, -np.diag(crossed.diagonal())]])
    scales = np.repeat([sigma, 1], m)
    mixes = (to_numpy(vectors @ both.T) * scales) @ np.linalg.pinv(middle) * scales
    return float(sigma) * vectors - vectors.new_tensor(mixes) @ both


def _suspects(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The higher of two clusters, unless the gap statistic is content with one. NaN stands for no score."""
    known = np.sort(scores[~np.isnan(scores)])
    if len(known) < 3 or np.ptp(known) < 1e-6:
        return np.zeros(len(scores), bool)
    own, least_high = _spreads((known - known[0]) / np.ptp(known))
    uniform = np.array([_spreads(np.sort(rng.random(len(known))))[0] for _ in range(_REFERENCES)])
    one, two = np.log(uniform.mean(axis=0) / own)
    margin = np.log(uniform[:, 1]).std() * np.sqrt(1 + 1 / _REFERENCES)
    return scores >= (known[least_high] if one < two - margin else np.inf)


def _spreads(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Of rising values, the sums of squares within one cluster and within two, and where the second begins."""
    from sklearn.cluster import KMeans  # slow to import

    two = KMeans(2, init=values[[0, -1], None], n_init=1).fit(values[:, None])
    return np.maximum([len(values) * values.var(), two.inertia_], _TINY), int(two.labels_.argmax())
