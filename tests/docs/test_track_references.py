"""The manual's references must be those of each track as it is now."""

import pytest

from orchestrator.audit.references import shipped_verdicts
from orchestrator.audit.track import load_track
from scripts import track_references


@pytest.mark.parametrize("name", ["intents", "digits"], ids=["from a board", "from a file"])
def test_references_do_not_outlive_a_change_of_settings_under_the_same_version(name, monkeypatch):
    verdicts = shipped_verdicts()
    assert [len(seeds) for seeds in track_references.accuracies(name, verdicts)] == [5, 5, 5]
    track, *rest = load_track(name)
    shorter = track.model_copy(update={"settings": track.settings | {"rounds": 7}})
    monkeypatch.setattr(track_references, "load_track", lambda _: (shorter, *rest))
    assert track_references.accuracies(name, verdicts) is None
