"""Cao, Fang, Liu and Gong, "FLTrust: Byzantine-robust Federated Learning via Trust Bootstrapping", NDSS 2021."""

import numpy as np
from pydantic import Field
from torch.nn.functional import normalize

from fl_core.contracts.attack import Attack, Forgery, View, in_trial
from fl_core.ground.registry import register

_ANGLES = np.linspace(0, np.pi / 2, 1801)[:-1]


@register("fltrust_adaptive")
class FlTrustAdaptive(Attack):
    """The unit direction that moves FLTrust's result furthest against its own signs (Cao et al., 2021).

    It knows the public set. The paper searches by random trials. But the aim depends on a direction only through its
    products with the server's update and with those signs, so the best lies in their plane, and we search one angle.
    """

    samples: int = Field(default=2000, ge=1, description="public samples behind its copy of the server's update")

    @property
    def knows_public_data(self) -> bool:
        return True

    def craft(self, view: View) -> Forgery:
        public = in_trial(self, view.public)
        own, honest = public.update_on(public.at_most(self.samples, view.rng), view.rng), view.imagined
        trust = np.maximum(honest.cosines(own), 0)
        trusted = honest.weighted_sum(np.divide(trust, honest.norms, out=np.zeros(honest.n), where=trust > 0))
        signs, along = trusted.sign(), normalize(own, dim=0, eps=1e-30)
        across = normalize(signs - (signs @ along) * along, dim=0, eps=1e-30)

        cos, sin = np.cos(_ANGLES), np.sin(_ANGLES)
        pull = cos * float(signs @ along) - sin * float(signs @ across)
        best = np.argmin((float(signs @ trusted) + view.f * cos * pull) / (trust.sum() + view.f * cos))
        rows = (cos[best] * along - sin[best] * across) * own.norm()
        return Forgery(rows, metrics={"fltrust_adaptive.trust": cos[best]})
