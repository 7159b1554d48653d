"""The verdict of an audit, which `audit.json` holds."""

import json
import re
from operator import attrgetter
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fl_core.ground.errors import InputError
from orchestrator.store.folder import Folder
from orchestrator.store.json_files import read_json
from orchestrator.store.schema import FORMAT_VERSION

AUDIT = "audit.json"

Share = Annotated[float, Field(ge=0, le=1)]
Item = TypeVar("Item")
Measure = Literal["accuracy", "macro_f1", "auc"]
ClassHarm = Literal["worst", "worst_tenth"]
MEASURE_NAMES: dict[Measure, str] = {"accuracy": "accuracy", "macro_f1": "macro F1", "auc": "AUC"}


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Figure(_Part):
    mean: Share
    margin: Annotated[float, Field(ge=0)] | None
    """Half of the 95% interval."""
    seeds: int
    values: list[Share]


class ByHarm(_Part, Generic[Item]):
    """None for a harm that is left out."""

    worst_accuracy: Item
    worst_class_accuracy: Item | None
    attack_success_rate: Item | None


class Figures(ByHarm[Figure]):
    clean_accuracy: Figure


class Search(ByHarm[dict[str, float]]):
    """The worst validation figure of each family of attacks."""

    runs: int


class Reference(_Part):
    lr: float
    balanced: bool | None = None
    """The option of `local_only`."""
    accuracy: Figure
    worst_class: Figure = Field(alias="class")
    backdoor: Figure | None


class References(_Part):
    oracle: Reference
    local_only: Reference | None = None
    server_only: Reference | None = None

    @property
    def better_alone(self) -> tuple[str, float] | None:
        """The name and the figure of the better way to do without federation. None if `local_only` was not run."""
        alone = [(name, each.accuracy.mean) for name, each in self if each and name != "oracle"]
        return max(alone, key=lambda each: each[1]) if self.local_only else None


class TrackVersion(_Part):
    name: str
    version: int | str


class Needs(_Part):
    public_data: bool
    f: bool


class Verdict(_Part):
    """The four plain figures repeat the means in `figures`, by which boards are both ranked and printed.

    Whatever the keys are called, accuracies are in `measure`, and those of classes follow `class_harm`.
    """

    track: TrackVersion
    protocol: int
    fingerprint: str
    changes: dict[str, Any] = {}
    quick: bool
    defense: str
    settings: dict[str, Any]
    plugins: list[str]
    measure: Measure = "accuracy"
    class_harm: ClassHarm = "worst"
    left_out: dict[Literal["worst_class_accuracy", "attack_success_rate"], str] = {}
    """The harms of which the track can tell nothing, each with the reason."""
    clean_accuracy: Share
    worst_accuracy: Share
    worst_class_accuracy: Share | None
    attack_success_rate: Share | None
    attacks: ByHarm[dict[str, Any]]
    attack_labels: ByHarm[str]
    seeds: list[int] = Field(min_length=1)
    figures: Figures
    references: References
    needs: Needs
    seconds_per_round: dict[str, float | None]
    cost: float | None = None
    """An audit without it timed the oracle under attack."""
    crashed: bool
    search: Search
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
        return {"format": FORMAT_VERSION, **self.model_dump(by_alias=True, exclude_unset=True)}

    def write(self, folder: Folder) -> None:
        """The verdict of another version of the track or the protocol is kept beside this one."""
        if (old := self.read(folder)) and (old.fingerprint, old.protocol) != (self.fingerprint, self.protocol):
            name = re.sub(r"\W", "", old.fingerprint)[:8]
            folder.write(f"audit-{name}-protocol-{old.protocol}.json", folder.read(AUDIT) or b"")
        folder.write(AUDIT, (json.dumps(self.document(), indent=1, ensure_ascii=False) + "\n").encode())

    @classmethod
    def read(cls, folder: Folder) -> Self | None:
        def parse(document: dict[str, Any], version: int) -> Any:
            try:
                return cls.model_validate(document)
            except ValidationError as error:
                faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
                raise ValueError("; ".join(fault.removeprefix(": Value error, ") for fault in faults)) from None

        return read_json(folder, AUDIT, parse, InputError, ". Delete it, and run the audit again to rebuild it")
