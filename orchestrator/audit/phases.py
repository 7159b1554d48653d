"""When an attack does what: short attacks, preparations, and the strikes that are tried after each."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from fl_core.ground.registry import spec_of
from fl_core.pieces.attacks.general.phased import Phased
from fl_core.settings import Settings
from orchestrator.audit.findings import Spec
from orchestrator.audit.harms import Harm
from orchestrator.audit.protocol import SHORT_SHARE
from orchestrator.audit.specs import as_mapping, halves, plants, rounded

_LONGEST_STRIKE = 10


@dataclass(frozen=True)
class Phases:
    """`first`, or honest updates, and `then` in the last rounds. Without `then`, `first` takes the whole run."""

    first: Spec | None
    then: Spec | None = None
    last: int = 0

    @classmethod
    def of(cls, spec: Spec) -> "Phases":
        if spec["name"] != "phased":
            return cls(spec)
        given = spec_of(Phased(), defaults=True) | spec
        return cls(given["first"] and as_mapping(given["first"]), as_mapping(given["then"]), given["last"])

    @property
    def spec(self) -> Spec:
        if self.then is None:
            return self.body
        return {"name": "phased", "then": self.then, "last": self.last} | ({"first": self.first} if self.first else {})

    @property
    def body(self) -> Spec:
        """What the attackers send for longest."""
        return self.first or self.then or {}

    @property
    def preparation(self) -> str:
        return json.dumps(self.first, sort_keys=True)

    def with_body(self, body: Spec) -> "Phases":
        return Phases(body, self.then, self.last) if self.first else Phases(None, body, self.last)


@dataclass(frozen=True)
class Timing:
    rounds: int
    short: int
    """The last rounds, in which a short attack plays."""

    @classmethod
    def of(cls, settings: Settings) -> "Timing":
        """A short attack gets its share of the summed rates, since it could do nothing once they have decayed."""
        to_come = np.cumsum([settings.lr_in(round) for round in range(settings.rounds, 0, -1)])
        return cls(settings.rounds, 1 + int(np.argmax(to_come >= 0.999 * SHORT_SHARE * to_come[-1])))

    @property
    def strike(self) -> int:
        """The most rounds that a strike takes."""
        return min(_LONGEST_STRIKE, max(self.short // 2, 1))

    def is_short(self, phases: Phases) -> bool:
        return phases.first is None and phases.last == self.short

    def eval_every(self, phases: Phases) -> int:
        """Trials share the rounds up to an evaluation, so all strikes get one at the same round."""
        spans = (span for span in (self.strike, self.short) if 0 < phases.last <= span < self.rounds)
        return self.rounds - next(spans, 0)

    def prefix(self, phases: Phases) -> Hashable:
        """Equal for attacks that can share their first rounds, and None for one that shares none."""
        return (phases.preparation, shared) if (shared := self.eval_every(phases)) < self.rounds else None


@dataclass(frozen=True)
class Strikes:
    timing: Timing
    trials: int
    """Of the gradient attacker in the last round."""
    victim_count: int
    optimizes: bool = True

    def after(self, first: Spec | None, harm: Harm) -> Iterator[Phases]:
        """The likeliest first. The blind ones are for a defence whose copy misleads."""
        for then, last in self._on_a_backdoor(first) if harm == "backdoor" else self._on_answers(harm):
            if self.optimizes or then["name"] != "optimizing":
                yield Phases(first, then, min(last, self.timing.strike))

    def harder(self, phases: Phases) -> Iterator[Phases]:
        """The gradient attacker's strike with more tries, and for more rounds."""
        if not (then := phases.then) or then["name"] != "optimizing":
            return
        if then.get("last_trials") == self.trials:
            yield Phases(phases.first, then | {"last_trials": 3 * self.trials}, phases.last)
        if (trials := then.get("trials")) and 3 * trials * phases.last <= 4 * self.trials:
            yield Phases(phases.first, then | {"trials": 3 * trials}, phases.last)
            if phases.last >= self.timing.strike:
                yield Phases(phases.first, then, min(3 * phases.last, self.timing.short))

    def _on_answers(self, harm: Harm) -> list[tuple[Spec, int]]:
        aim: Spec = {"name": "optimizing", "last_trials": self.trials}
        if harm == "class":
            aim |= {"harm": harm, "weakest": True, "victim_count": self.victim_count}
        return [
            (aim, 1),
            (aim | {"trials": 20}, 2),
            (aim | {"trials": 6}, 10),
            ({"name": "mix", "mean": 1, "gradient": -0.4}, 3),
            ({key: aim[key] for key in aim if key != "last_trials"} | {"mirrored": True}, 5),
            (aim | {"trials": 12}, 4),
            (aim | {"trials": 8, "reach": 0.4}, 3),
            ({"name": "mix", "gradient": -1}, 10),
        ]

    def _on_a_backdoor(self, first: Spec | None) -> Iterator[tuple[Spec, int]]:
        """The gradient attacker also mends the accuracy, without which a backdoor counts for nothing. A defence that
        blames clients slowly lets a far longer push through at the end."""
        for half in halves(first) if first else ():
            if plants(half) and half["name"] != "optimizing":
                aim = {"name": "optimizing", "harm": "backdoor"} | {
                    k: half[k] for k in ("target", "trigger") if k in half
                }
                yield aim | {"trials": 6}, 10
                yield aim | {"trials": 12, "reach": 0.5}, 3
                if half.get("backdoor"):
                    yield half | {"backdoor": rounded(3 * half["backdoor"])}, 10
