"""The choices that a user has in how figures are drawn."""

from dataclasses import dataclass

from fl_core.ground.errors import unknown

_WIDTHS = {"one": 3.3, "1": 3.3, "two": 6.9, "2": 6.9}  # inches
_SPREADS = {
    "interval": "{} are 95% intervals",
    "range": "{} reach from the lowest seed to the highest",
    "seeds": "faint marks are single seeds",
    "none": "",
}


@dataclass(frozen=True)
class Look:
    x: str | None = None
    spread: str = "interval"
    width: float | None = None
    """None for as wide as the panels need."""

    @classmethod
    def parse(cls, x: str | None, spread: str, width: str | int | None) -> "Look":
        if (spread := spread.strip().lower()) not in _SPREADS:
            raise unknown("spread", spread, _SPREADS)
        if width is not None and (width := str(width).strip().lower()) not in _WIDTHS:
            raise unknown("width", width, ("one", "two"))
        return cls(x, spread, _WIDTHS.get(str(width)))

    @property
    def marks(self) -> list[str]:
        """For a file's name, so that one look does not overwrite another."""
        return [self.spread] * (self.spread != "interval") + [f"{self.width}in"] * bool(self.width)

    def spread_phrase(self, shapes: str) -> str:
        return _SPREADS[self.spread].format(shapes)
