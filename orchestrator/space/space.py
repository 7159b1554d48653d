"""A search space: where it comes from, its sections, and `--set`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

import search_spaces
from fl_core.errors import InputError, unknown
from fl_core.options import Options, normal_key
from orchestrator.space.document import read_document
from orchestrator.space.resources import Resources
from orchestrator.space.search_block import SearchBlock

SpaceSource = str | os.PathLike[str] | Mapping[str, Any]


class Sections(Options):
    name: str = Field(description="names the default results folder")
    description: str = ""
    base: dict[str, Any] = {}
    grid: tuple[dict[str, Any], ...] = ()
    plugins: tuple[str, ...] = ()
    resources: dict[str, Any] = {}
    search: dict[str, Any] | None = None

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

    def pinning(self, settings: Mapping[str, Any]) -> "Space":
        return replace(self, pinned={**self.pinned, **settings})

    def as_run(self) -> dict[str, Any]:
        """A document that plans the same cells without `--set`."""
        document = self.sections.model_dump(exclude_defaults=True)
        if not self.pinned:
            return document
        grids = [{key: values for key, values in grid.items() if not self.pins(key)} for grid in self.sections.grid]
        for grid, original in zip(grids, self.sections.grid, strict=True):
            if "variant" in original:
                grid["variant"] = self.variants(original["variant"])
        base = {key: value for key, value in self.sections.base.items() if not self.pins(key)}
        pinned = {key: value for key, value in self.pinned.items() if key != "variant"}
        return document | {"base": base | pinned, "grid": grids}

    def pins(self, key: str) -> bool:
        """Whether `--set` decides `key`. Pinning a piece also settles its options, such as `attack.epsilon`."""
        return key in self.pinned or key.partition(".")[0] in self.pinned

    def variants(self, written: Any) -> list[dict[str, Any]]:
        """The bundles of a `variant` axis that are left after `--set`."""
        bundles = []
        for bundle in written if isinstance(written, list | tuple) else [written]:
            bundle = _normal_keys(bundle) if isinstance(bundle, Mapping) else bundle
            if not isinstance(bundle, dict) or not str(bundle.get("label") or "").strip():
                raise InputError(f"variant: {bundle!r} is not allowed: write {{label: ..., setting: value, ...}}")
            if str(self.pinned.get("variant", bundle["label"])) == str(bundle["label"]):
                bundles.append({key: value for key, value in bundle.items() if not self.pins(key)})
        return bundles


def shipped_spaces() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(search_spaces.__file__).parent.glob("*.yaml"))}


def load_space(source: SpaceSource, overrides: Mapping[str, Any] | None = None) -> Space:
    """From a file, the name of a shipped space, or a mapping. `overrides` are the pairs of `--set`."""
    document, name, folder = _document(source)
    document = {"name": name} | {key: value for key, value in _normal_keys(document).items() if value is not None}
    pinned = {}
    for key, value in _normal_keys(overrides or {}).items():
        section, dot, option = key.partition(".")
        if dot and section in ("resources", "search"):
            document[section] = _normal_keys(document.get(section, {})) | {option: value}
        else:
            pinned[key.removeprefix("base.")] = value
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
    return Space(sections, pinned, resources, search, folder)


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
        raise InputError(f"expected `key: value` lines, such as `grid:` and `base:`, but found {mapping!r:.80}")
    normal = {normal_key(key): value for key, value in mapping.items()}
    if len(normal) != len(mapping):
        raise InputError(f"a key is given twice among {', '.join(map(str, mapping))}")
    return normal
