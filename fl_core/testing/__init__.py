"""The contract that every piece must keep, as checks that a plug-in's author can run too.

They are seeded, so a failure repeats.
"""

from fl_core.testing.attacks import check_attack
from fl_core.testing.material import check_dataset, check_model
from fl_core.testing.rules import check_rule

__all__ = ["check_attack", "check_dataset", "check_model", "check_rule"]
