"""A search space: where it comes from, its sections, and `--set`."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, field_validator

import search_spaces
from fl_core.ground.errors import InputError, unknown
from fl_core.ground.options import Options, normal_key
from fl_core.settings import Settings
from orchestrator.space.document import read_document
from orchestrator.space.resources import Resources
from orchestrator.space.search_block import SearchBlock

SpaceSource = str | os.PathLike[str] | Mapping[str, Any]


class Sections(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = Field(description="names the default results folder")
    description: str = ""
    explanation: str = ""
    base: dict[str, Any] = Field(default_factory=dict)
    grid: tuple[dict[str, Any], ...] = ()
    plugins: tuple[str, ...] = ()
    resources: dict[str, Any] = Field(default_factory=dict)
    search: dict[str, Any] | None = None
    keep_models: bool = False

    @field_validator("name", mode="before")
    @classmethod
    def _one_folder_name(cls, name: Any) -> str:
        if re.search(r"[/\\\0]|^\.*$", str(name)):
            raise InputError(f"{name!r} is not allowed: it must be usable as the name of one folder")
        return str(name)


@dataclass(frozen=True)
class Space:
    sections: Sections
    pinned: dict[str, Any]
    """Settings that override the base, the grid and every variant."""
    resources: Resources
    search: SearchBlock | None
    folder: Path | None
    """What relative paths start from; None for a shipped space, whose files are under the data folder."""

    @property
    def name(self) -> str:
        return self.sections.name

    def with_base(self, settings: Mapping[str, Any]) -> "Space":
        """Unlike `--set`, this leaves a piece's `setting.option` keys in force."""
        return replace(self, sections=self.sections.model_copy(update={"base": {**self.sections.base, **settings}}))

    def with_cells(self, base: Mapping[str, Any], grids: Sequence[Mapping[str, Any]] = ()) -> "Space":
        """Other cells, with this space's name, files, plug-ins and resources."""
        sections = self.sections.model_copy(update={"base": dict(base), "grid": tuple(grids), "search": None})
        return replace(self, sections=sections, pinned={}, search=None)

    def as_run(self) -> dict[str, Any]:
        """A document that plans the same cells without `--set`."""
        document = self.sections.model_dump(exclude_defaults=True)
        if not self.pinned:
            return document
        # Only as an axis does an option win over the same one inside the grid's pieces.
        options = {key: [value] for key, value in self.pinned.items() if "." in key}
        base = {key: value for key, value in self.base().items() if key not in options}
        return document | {"base": base, "grid": [axes | options for axes in self.grids()]}

    def pins(self, key: str) -> bool:
        """Whether `--set` decides `key`. Pinning a piece also settles its options, such as `attack.epsilon`."""
        return key in self.pinned or key.partition(".")[0] in self.pinned

    def base(self) -> dict[str, Any]:
        """The base after `--set`."""
        pinned = {key: value for key, value in self.pinned.items() if key != "variant"}
        return self._unpinned(self.sections.base) | pinned

    def grids(self) -> list[dict[str, list[Any]]]:
        """The grids after `--set`, with every axis a list. Pinning `variant` leaves only that variant's cells."""
        grids = [self._axes(grid) for grid in self.sections.grid or ({},)]
        if "variant" not in self.pinned:
            return grids
        wanted = str(self.pinned["variant"])
        labels = {bundle["label"] for axes in grids for bundle in axes.get("variant", ())}
        if wanted not in labels:
            raise unknown("variant", wanted, labels)
        for axes in grids:
            axes["variant"] = [bundle for bundle in axes.get("variant", ()) if bundle["label"] == wanted]
        return [axes for axes in grids if axes["variant"]]

    def _axes(self, grid: dict[str, Any]) -> dict[str, list[Any]]:
        axes: dict[str, list[Any]] = {}
        for key, written in grid.items():
            values = list(written) if isinstance(written, list | tuple | range) else [written]
            if written is None or not values:
                raise InputError(f"grid: {key} has no values")
            if key == "variant":
                axes[key] = [self._bundle(bundle) for bundle in values]
            elif not self.pins(key):
                axes[key] = values
        return axes

    def _bundle(self, written: Any) -> dict[str, Any]:
        bundle = _normal_keys(written) if isinstance(written, Mapping) else {}
        label = bundle.pop("label", None)
        if label is None or not str(label).strip():
            raise InputError(f"variant: {written!r} is not allowed: write {{label: ..., setting: value, ...}}")
        return {"label": str(label), **self._unpinned(bundle)}

    def _unpinned(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in settings.items() if not self.pins(key)}


def shipped_spaces() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(search_spaces.__file__).parent.glob("*.yaml"))}


def load_space(source: SpaceSource, overrides: Mapping[str, Any] | None = None) -> Space:
    """From a file, the name of a shipped space, or a mapping. `overrides` are the pairs of `--set`."""
    document, name, folder = _document(source)
    document = {"name": name} | {key: value for key, value in _normal_keys(document).items() if value is not None}
    if misplaced := sorted(document.keys() & {*Settings.model_fields, "variant"}):
        raise InputError(f"{misplaced[0]} is not a section: indent it under `base:` or `grid:`")
    pinned = {}
    for key, value in _normal_keys(overrides or {}).items():
        section, dot, option = key.partition(".")
        if dot and section in ("resources", "search"):
            document[section] = _normal_keys(document.get(section, {})) | {option: value}
        elif key == "keep_models":
            document[key] = value
        elif (setting := key.removeprefix("base.")) in pinned:
            raise InputError(f"--set {setting} is given twice")
        else:
            pinned[setting] = value
    sections = Sections.parse(document)
    grids = tuple(map(_normal_keys, sections.grid))
    sections = sections.model_copy(update={"base": _normal_keys(sections.base), "grid": grids})
    try:
        resources = Resources.parse(sections.resources)
    except InputError as error:
        raise InputError(f"resources: {error}") from None
    try:
        search = None if sections.search is None else SearchBlock.parse(sections.search)
    except InputError as error:
        raise InputError(f"search: {error}") from None
    space = Space(sections, pinned, resources, search, folder)
    _require_no_overridden_option(space)
    return space


def _require_no_overridden_option(space: Space) -> None:
    """A `setting.option` key wins inside every piece, which nobody expects of the base."""
    for dotted in (key for key in space.sections.base if "." in key and not space.pins(key)):
        key, _, option = dotted.partition(".")
        searched = space.search.over.get(key) if space.search else None
        pieces = list(searched) if isinstance(searched, list) else []
        for axes in space.grids():
            pieces += [*axes.get(key, ()), *(bundle.get(key) for bundle in axes.get("variant", ()))]
        for piece in pieces:
            if isinstance(piece, Mapping) and option in _normal_keys(piece):
                raise InputError(f"base: {dotted} would override the {option} of {dict(piece)}: keep it in one place")


def _document(source: SpaceSource) -> tuple[Any, str, Path | None]:
    if isinstance(source, Mapping):
        return source, "sweep", Path.cwd()
    path, shipped = Path(source).expanduser(), shipped_spaces()
    if path.exists() and not path.is_dir():
        return read_document(path), path.stem, path.absolute().parent
    if (name := normal_key(source)) in shipped:
        return read_document(shipped[name]), name, None
    raise InputError(f"{source} is not a file, and is an {unknown('shipped search space', str(source), shipped)}")


def _normal_keys(mapping: Any) -> dict[str, Any]:
    if not isinstance(mapping, Mapping):
        found = "nothing" if mapping is None else f"{mapping!r:.80}"
        raise InputError(f"expected `key: value` lines, but found {found}")
    normal = {normal_key(key): value for key, value in mapping.items()}
    if len(normal) != len(mapping):
        raise InputError(f"a key is given twice among {', '.join(map(str, mapping))}")
    return normal
