"""Which pieces a trial uses, with which numbers."""

from fl_core.settings.trial import CORE_REVISION, Settings

__all__ = ["CORE_REVISION", "Settings"]
