"""The absence of an attack."""

from typing import ClassVar

from torch import Tensor

from fl_core.contracts.attack import Attack, View
from fl_core.ground.errors import InputError
from fl_core.ground.registry import register


@register("none", "no", "off", "false")
class NoAttack(Attack):
    """All n clients are honest. The server still assumes that f are not."""

    harmless: ClassVar[bool] = True

    def craft(self, view: View) -> Tensor:
        raise InputError("attack none crafts nothing: under it every client sends its own honest update")
