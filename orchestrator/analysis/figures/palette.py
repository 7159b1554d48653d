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
_USUAL = ("mean", "server_only", "krum", "comed", "uniform_mix", "robust_tailor")
_ATTACK_COLOURS = ("#222222", "#AA4499", "#997700", "#6699CC", "#661100")
_MARKERS = "os^DvPX*<>hpd"
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)))
_SOLID = 6
_REFERENCE = {"color": "black", "linestyle": (0, (1, 1.5)), "marker": "", "zorder": 3}


class Palette:
    """Looks are dealt over the whole folder, so that a filter changes none."""

    def __init__(self, cells: Iterable[CellResult] = ()) -> None:
        defenses = {cell.method: cell.settings["defense"] for cell in cells}
        oracles = [method for method, defense in defenses.items() if defense == "oracle"]
        self.reference = "oracle" if "oracle" in oracles else next(iter(oracles), None)
        self._positions: dict[str, int] = {}
        for method in sorted(defenses, key=lambda method: method not in _USUAL):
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
        position = self._position(name)
        return {
            "color": _COLOURS[position % len(_COLOURS)],
            "marker": _MARKERS[position % len(_MARKERS)],
            "linestyle": _DASHES[position // _SOLID % len(_DASHES)],
        }

    def _position(self, name: str) -> int:
        if name not in self._positions:
            own = [_USUAL.index(name)] if name in _USUAL else []
            wanted = chain(own, range(len(_USUAL), len(_COLOURS)), count())
            self._positions[name] = next(place for place in wanted if place not in self._positions.values())
        return self._positions[name]
