"""The public surface as it is now. Each function gives flat entries that can be pinned one by one."""

import dataclasses
import inspect
import json
import zlib
from functools import cached_property
from typing import Literal, get_args, get_origin

import typer

import fl_core
import fl_core.testing
import orchestrator
from fl_core.contracts.probe import Probe
from fl_core.ground.options import Options, allowed_range, alternatives
from fl_core.ground.registry import _built_in, catalogue, spec_of
from fl_core.settings import Settings
from fl_core.training.result import TrialResult
from orchestrator.cli import app
from orchestrator.search.run import SearchOutcome
from orchestrator.space.grid import expand
from orchestrator.space.identity import code_sources, run_id
from orchestrator.space.resources import Resources
from orchestrator.space.search_block import Asha, Range, SearchBlock
from orchestrator.space.space import Sections, load_space, shipped_spaces
from orchestrator.store.results import Results
from orchestrator.store.schema import SCHEMAS
from orchestrator.sweep import SweepOutcome

GROUPS = {"settings": Settings, "resources": Resources, "space": Sections}
GROUPS |= {"search": SearchBlock, "search.asha": Asha, "search.range": Range}
HANDED_OUT = (Probe, TrialResult, Results, SweepOutcome, SearchOutcome, fl_core.Network)
"""A program reads these, and never makes one."""


def built_in_pieces():
    pieces = (piece for named in catalogue().values() for piece in named.values())
    return {f"{piece.kind}:{piece.name}": piece for piece in pieces if piece.__module__.startswith("fl_core.")}


def words_of(field):
    return [word for kind in alternatives(field.annotation) if get_origin(kind) is Literal for word in get_args(kind)]


def options():
    """Every default, bound and allowed word, and every spelling of a piece's name."""
    entries, pieces = {}, built_in_pieces()
    for owner, group in (GROUPS | pieces).items():
        for key, field in group.model_fields.items():
            default = "required" if field.is_required() else spec_of(field.get_default(call_default_factory=True))
            entries[f"{owner}.{key}"] = default
            entries |= {f"{owner}.{key} takes {word}": True for word in words_of(field)}
            if bounds := allowed_range(field):
                entries |= {f"{owner}.{key} is {bound}": True for bound in bounds.split(" and ")}
    for kind, spellings in _built_in.items():
        entries |= {f"{kind}:{typed}": piece.name for typed, piece in spellings.items() if piece in pieces.values()}
    return entries


def signatures():
    """Each argument's position and default, and each attribute of a public class."""
    public = {
        f"{home.__name__}.{name}": getattr(home, name) for home in (fl_core, orchestrator) for name in home.__all__
    }
    public |= {f"testing.{name}": check for name, check in vars(fl_core.testing).items() if name.startswith("check_")}
    entries = dict.fromkeys(public, True)
    for name, value in public.items():
        if inspect.isfunction(value) or not (value in HANDED_OUT or issubclass(value, Options | Exception)):
            entries |= _arguments(name, value)
    for owner in {*filter(inspect.isclass, public.values()), *HANDED_OUT}:
        entries |= _members(owner)
    return entries


def _members(owner):
    ours = [base for base in reversed(owner.__mro__) if base.__module__.startswith(("fl_core", "orchestrator"))]
    members = {key: value for base in ours if base is not Options for key, value in vars(base).items()}
    members |= (
        dict.fromkeys(field.name for field in dataclasses.fields(owner)) if dataclasses.is_dataclass(owner) else {}
    )
    entries = {}
    for key, value in members.items():
        if not key.startswith(("_", "model_")):
            is_method = callable(value) and not isinstance(value, cached_property)
            entries[name := f"{owner.__name__}.{key}"] = "method" if is_method else "attribute"
            entries |= _arguments(name, value) if is_method else {}
    return entries


def _arguments(name, function):
    entries = {}
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if argument.kind is argument.KEYWORD_ONLY else position
        default = "required" if argument.default is argument.empty else str(argument.default)
        entries[f"{name}({argument.name})"] = [place, default.partition(" at 0x")[0]]  # a function's address varies
    return entries


def flags():
    entries = {}
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            default = "required" if parameter.required else parameter.default
            entries |= {f"{name} {flag}": default for flag in parameter.opts}
    return entries


def columns():
    return {f"{table}.{field.name}": str(field.type) for table, schema in SCHEMAS.items() for field in schema}


def run_ids(document):
    """Of a grid, without the content of its data files."""
    points = expand(load_space(document))
    return " ".join(sorted({run_id(point.settings, code_sources(point.settings)) for point in points}))


def shipped_grids():
    """Named by their content too, so that editing a shipped space adds a pin and leaves the released one."""
    spaces = {name: load_space(path) for name, path in shipped_spaces().items()}
    grids = {name: {"base": space.base(), "grid": space.grids()} for name, space in spaces.items() if not space.search}
    return {f"{name} {zlib.crc32(json.dumps(grid).encode()):08x}": grid for name, grid in grids.items()}
