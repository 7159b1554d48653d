"""What keeps a stored run's id and `config` valid while defaults change and options are added."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from fl_core.ground.first_defaults import ADDED, RELEASED, first_defaults
from fl_core.ground.options import Options, defaults_of
from fl_core.ground.registry import Component, catalogue, is_built_in, named, spec_of

_FIRST_SETTINGS = first_defaults("settings")
_DEPENDENT = ("assumed_byzantine", "server_lr")  # other settings move their defaults


def identifying_spec(settings: Options) -> dict[str, Any]:
    """The settings as a run's id holds them: without what has its first default, so that a new option changes no id."""
    values = vars(settings)
    given = {key: identifying(values[key]) for key in (*settings.model_fields_set, *_DEPENDENT)}
    specs = _moved_defaults(type(settings)) | given
    spec = {key: value for key, value in specs.items() if value != _FIRST_SETTINGS.get(key, ...)}
    if values["server_optimizer"].default_lr != 1:  # there a rate of 1 is no default
        spec["server_lr"] = specs["server_lr"]
    return spec


@cache
def _moved_defaults(owner: type[Options]) -> dict[str, Any]:
    """Today's defaults, where they are not the first."""
    specs = {key: identifying(value) for key, value in defaults_of(owner).items()}
    return {key: spec for key, spec in specs.items() if spec != _FIRST_SETTINGS.get(key, ...)}


def with_added_options(values: Any) -> Any:
    """A stored `config` with the options that came after it. Any other mapping is left to today's defaults.

    A `config` is known by naming every setting, and every option of its pieces.
    """
    if not isinstance(values, Mapping) or not values.keys() >= RELEASED["settings"].keys():
        return values
    return ADDED["settings"] | {key: _completed(value) for key, value in values.items()}


def identifying(value: Any) -> Any:
    """One setting's value, as `identifying_spec` holds it."""
    if isinstance(value, tuple):
        return list(map(identifying, value))
    return _identifying_piece(value) if isinstance(value, Component) else value


@lru_cache(maxsize=4096)
def _identifying_piece(piece: Component) -> Any:
    first, changed, options = first_defaults_of(type(piece)), piece.changed(), {}
    for key in type(piece).model_fields:
        spec = identifying(value := vars(piece)[key])  # an option may be called `label`
        if key in first:
            left_out = spec == first[key]
        else:  # a plug-in's hash covers its own defaults, but not those of the built-in pieces in them
            left_out = not is_built_in(type(piece)) and key not in changed and spec == spec_of(value)
        if not left_out:
            options[key] = spec
    return {"name": piece.name, **options} if options else piece.name


def first_defaults_of(piece: type[Component]) -> dict[str, Any]:
    """A plug-in has those of the built-in piece that it extends, for the defaults that it inherits."""
    if (parent := _built_in_parent(piece)) is None:
        return {}
    first = first_defaults(_key(parent))
    inherited = (key for key, field in parent.model_fields.items() if field.default == piece.model_fields[key].default)
    return {key: first[key] for key in inherited if key in first}


def _completed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_completed, value))
    if not isinstance(value, Mapping):
        return value
    spec = {key: _completed(option) for key, option in value.items()}
    for kind in catalogue():  # two kinds may share a name, and then the options tell which is meant
        if (piece := named(kind, spec.get("name"))) and (parent := _built_in_parent(piece)):
            added = ADDED.get(_key(parent), {})
            if spec.keys() - added.keys() == {"name", *piece.model_fields} - added.keys():
                return added | spec
    return spec


def _built_in_parent(piece: type[Component]) -> type[Component] | None:
    registered = (each for each in piece.__mro__ if issubclass(each, Component) and "name" in vars(each))
    return next(filter(is_built_in, registered), None)


def _key(piece: type[Component]) -> str:
    return f"{piece.kind}:{piece.name}"
