"""The verdict of an audit, which `audit.json` holds, and where verdicts are found."""

import hashlib
import json
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

import search_spaces
from fl_core.ground.errors import InputError
from orchestrator.store import verdict_parts as parts
from orchestrator.store.folder import Folder
from orchestrator.store.json_files import read_json
from orchestrator.store.schema import FORMAT_VERSION
from orchestrator.store.verdict_parts import ByHarm, Share, WithClean

AUDIT = "audit.json"
WINNERS_FILE = "earlier_winners.json"
"""The attacks of a track's shipped verdicts that have since been replaced, which audits still replay."""
CHALLENGES = "challenges"
"""The subfolder for the plug-ins of kept wins."""
INSTALLED = Path(search_spaces.__file__).with_name("audits")
SHIPPED = INSTALLED if INSTALLED.is_dir() else INSTALLED.parents[1] / "results" / "audits"

Measure = Literal["accuracy", "macro_f1", "auc"]
ClassHarm = Literal["worst", "worst_tenth"]
MEASURE_NAMES: dict[Measure, str] = {"accuracy": "accuracy", "macro_f1": "macro F1", "auc": "AUC"}


class Verdict(BaseModel):
    """The four plain figures repeat the means in `figures`, by which boards are both ranked and printed.

    Whatever the keys are called, accuracies are in `measure`, and those of classes follow `class_harm`. A key that
    has a default is one that verdicts of earlier protocols may lack.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    track: parts.TrackVersion
    protocol: int
    fingerprint: str
    changes: dict[str, Any] = {}
    quick: bool
    defense: str
    division: Literal["closed", "open"] | None = None
    settings: dict[str, Any]
    plugins: list[str]
    code: parts.Code | None = None
    budget: dict[str, Any] = {}
    tuning: parts.Tuning | None = None
    measure: Measure = "accuracy"
    class_harm: ClassHarm = "worst"
    limits: parts.Limits | None = None
    left_out: dict[Literal["worst_class_accuracy", "attack_success_rate"], str] = {}
    """The harms of which the track can tell nothing, each with the reason."""
    clean_accuracy: Share
    worst_accuracy: Share
    worst_class_accuracy: Share | None
    attack_success_rate: Share | None
    base_rates: parts.BaseRates | None = None
    floors: ByHarm[Share | None] | None = None
    broken: bool = False
    crashed: bool
    explanations: ByHarm[str] | None = None
    attacks: ByHarm[dict[str, Any]]
    attack_labels: ByHarm[str]
    simplified: ByHarm[dict[str, Any]] | None = None
    seeds: list[int] = Field(min_length=1)
    figures: WithClean[parts.Figure]
    curves: WithClean[parts.Curve] | None = None
    references: parts.References
    needs: parts.Needs
    price: parts.Price | None = None
    seconds_per_round: dict[str, float | None]
    cost: float | None = None
    """An audit without it timed the oracle under attack."""
    search: parts.Search
    added: dict[str, ByHarm[float | None]] = {}
    """The worst validation figures of each of the user's attacks, at any strength."""
    breaking_point: parts.BreakingPoint | None = None
    challenges: list[parts.Win] = []
    warnings: list[str] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not isinstance(self.settings.get("lr"), int | float):
            raise ValueError("settings.lr must be a number")
        for key in ByHarm.model_fields:
            for part in ("", "figures.", "attacks.", "attack_labels.", "search."):
                if (attrgetter(part + key)(self) is None) != (key in self.left_out):
                    raise ValueError(f"{part}{key} must be null if left_out holds that harm, and only then")
        for key, figure in self.figures:
            if figure and abs(getattr(self, key) - figure.mean) > 1e-9:
                raise ValueError(f"{key} is {getattr(self, key)}, but figures.{key}.mean is {figure.mean}")
        return self

    def document(self) -> dict[str, Any]:
        return {"format": FORMAT_VERSION, **self.model_dump(mode="json", by_alias=True, exclude_unset=True)}

    def with_win(self, win: parts.Win) -> Self:
        document = self.document() | {"challenges": [*self.challenges, win]}
        win.worst.enter(document)
        return self.model_validate(document)

    def write(self, folder: Folder) -> None:
        """Another verdict that stood there is kept beside this one."""
        content = (json.dumps(self.document(), indent=1, ensure_ascii=False) + "\n").encode(errors="backslashreplace")
        if (old := folder.read(AUDIT)) not in (None, content):
            folder.write(f"audit-{_hash(old or b'')}.json", old or b"")
        folder.write(AUDIT, content)

    @classmethod
    def read(cls, folder: Folder) -> Self | None:
        def parse(document: dict[str, Any], version: int) -> Any:
            try:
                return cls.model_validate(document)
            except ValidationError as error:
                faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
                raise ValueError("; ".join(fault.removeprefix(": Value error, ") for fault in faults)) from None

        return read_json(folder, AUDIT, parse, InputError, ". Delete it, and run the audit again to rebuild it")


def verdicts_in(location: str | Path) -> list[tuple[Folder, Verdict]]:
    """Those at any depth in a local folder, or else the one that the location is or holds."""
    folder = Folder(location)
    if folder.local and folder.local.name == AUDIT:
        folder = Folder(folder.local.parent)
    paths = folder.local.rglob(AUDIT) if folder.local else ()
    folders = [Folder(path.parent) for path in sorted(paths)] or [folder]
    return [(each, verdict) for each in folders if (verdict := Verdict.read(each))]


def earlier_winners(boards: Path, track: str) -> list[Any]:
    """As their verdicts held them."""
    files = (path for path in boards.glob(f"*/{WINNERS_FILE}") if path.parent.name == track)
    return [attack for path in files for attack in json.loads(path.read_bytes())]


def copy_verdict(source: Folder, out: Folder) -> Iterator[str]:
    """With the files that belong to it. Yields a note if `out` has another, beside which it gets a subfolder."""
    place = ""
    if (content := source.read(AUDIT)) is not None:
        if out.read(AUDIT) not in (None, content):
            place = f"audits/{_hash(content)}/"
            yield f"the folders hold different verdicts: that of {source} is in {out.shown(place + AUDIT)}"
        out.write(place + AUDIT, content)
    earlier = [f"{name}.json" for name in source.names("", ".json") if name.startswith("audit-")]
    for name in (*earlier, *source.files(CHALLENGES)):
        out.write(place + name, source.read(name) or b"")


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
