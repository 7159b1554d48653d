"""One look for each method, in every figure of a folder."""

from collections.abc import Iterable
from itertools import chain, count
from typing import Any

from orchestrator.analysis.cells import CellResult

# From Okabe and Ito's and Paul Tol's sets. No twelve colours are distinct to every reader, so each method
# also has its own marker, and neighbours in the list differ in their dashes.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#777777", "#117733", "#EE6677"),
)
# A paper shows these in figures of several sweeps, so each has its place in the lists.
_USUAL = ("mean", "server_only", "krum", "comed", "uniform_mix", "robust_tailor", "local_only")
_ATTACK_COLOURS = ("#222222", "#AA4499", "#997700", "#6699CC", "#661100")
_MARKERS = "os^DvPX*<>hpd"
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)))
_SOLID = 6
_REFERENCE = {"color": "black", "linestyle": (0, (1, 1.5)), "marker": "", "zorder": 3}


class Palette:
    """Looks are dealt over the whole folder, so that a filter changes none."""

    def __init__(self, cells: Iterable[CellResult] = ()) -> None:
        defenses = {cell.method: cell.name("defense") for cell in cells}
        oracles = [method for method, defense in defenses.items() if defense == "oracle"]
        self.reference = "oracle" if "oracle" in oracles else next(iter(oracles), None)
        self._positions: dict[str, int] = {}
        for method in sorted(defenses, key=lambda method: (method not in _USUAL, not _usual_place(method))):
            self.line(method)
        self._attacks: dict[str, int] = {}

    def attack_line(self, name: str) -> dict[str, Any]:
        """For an adversary's action: hollow and dashed, in colours that no defence has."""
        position = self._attacks.setdefault(name, len(self._attacks))
        return {
            "color": _ATTACK_COLOURS[position % len(_ATTACK_COLOURS)],
            "marker": _MARKERS[position % len(_MARKERS)],
            "markerfacecolor": "white",
            "linestyle": _DASHES[1],
        }

    def line(self, name: str) -> dict[str, Any]:
        """Arguments for `Axes.plot`. A new name, such as a pool's member, gets the next look."""
        if name == self.reference:
            return dict(_REFERENCE)
        wanted = chain(_usual_place(name), range(len(_USUAL), len(_COLOURS)), count())
        position = self._positions.setdefault(name, next(at for at in wanted if at not in self._positions.values()))
        return {
            "color": _COLOURS[position % len(_COLOURS)],
            "marker": _MARKERS[position % len(_MARKERS)],
            "linestyle": _DASHES[position // _SOLID % len(_DASHES)],
        }


def _usual_place(name: str) -> list[int]:
    """Options do not matter: a stored run shows those whose default has changed since."""
    return [_USUAL.index(bare)] if (bare := name.partition("(")[0]) in _USUAL else []
