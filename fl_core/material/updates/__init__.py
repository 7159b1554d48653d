"""A round's stack of updates, and the arithmetic that rules share."""

from fl_core.material.updates.layout import Layout, Segment
from fl_core.material.updates.stack import Updates

__all__ = ["Layout", "Segment", "Updates"]
