"""How well a defence's weights tell attackers from honest clients, over all rounds."""

from dataclasses import dataclass

import numpy as np

_FLAGGED_BELOW = 0.5  # of an equal share


@dataclass
class Detection:
    """Running counts. A client is flagged in a round if its weight is below half of an equal share."""

    attackers: int = 0
    flagged: int = 0
    caught: int = 0
    pairs: int = 0
    ordered_pairs: float = 0.0
    unweighed_rounds: int = 0

    def add(self, weights: np.ndarray | None, byzantine: np.ndarray) -> None:
        if weights is None:
            self.unweighed_rounds += 1
            return
        flagged = weights < _FLAGGED_BELOW / len(weights)
        self.attackers += int(byzantine.sum())
        self.flagged += int(flagged.sum())
        self.caught += int(flagged[byzantine].sum())
        margins = weights[~byzantine][:, None] - weights[byzantine]
        self.pairs += margins.size
        self.ordered_pairs += float((margins > 0).sum() + (margins == 0).sum() / 2)

    def summary(self) -> dict[str, float | None]:
        """AUC is the chance that an honest client outweighs an attacker of the same round; a tie counts half."""
        figures = {
            "detection_precision": self.caught / self.flagged if self.flagged and self.attackers else None,
            "detection_recall": self.caught / self.attackers if self.attackers else None,
            "detection_auc": self.ordered_pairs / self.pairs if self.pairs else None,
        }
        # Figures from the weighed rounds alone would flatter the defence.
        return dict.fromkeys(figures) if self.unweighed_rounds else figures
