"""Named, typed pieces (rules, attacks, models, ...), and how a name or a mapping becomes one."""

import importlib
import pkgutil
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_origin

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from fl_core.ground.errors import InputError, unknown
from fl_core.ground.labels import label_of as label_of, piece_label
from fl_core.ground.options import Options, alternatives, normal_key

_PACKAGES = ("material", "pieces")


class Component(Options):
    """A registered piece. Its fields are its options, and its docstring is its entry in the catalogue."""

    kind: ClassVar[str]
    name: ClassVar[str]
    revision: ClassVar[int] = 1
    """Raise this with any change to the piece's numbers: stored runs that used it are then run again."""
    needs_classes: ClassVar[bool] = False
    """It only makes sense under a task in which each sample is of one class."""

    @classmethod
    def missing_methods(cls) -> set[str]:
        """What a subclass has yet to define."""
        return set(cls.__abstractmethods__)

    @property
    def label(self) -> str:
        """The name, plus the options that differ from their defaults: `reverse(epsilon=0.5)`."""
        return piece_label(self.name, self.changed())

    def parts(self) -> Iterator["Component"]:
        """This piece and every piece inside it."""
        yield self
        for key in type(self).__pydantic_fields__:
            value = getattr(self, key)
            for member in value if isinstance(value, tuple) else (value,):
                if isinstance(member, Component):
                    yield from member.parts()


ComponentT = TypeVar("ComponentT", bound=Component)
_pieces: dict[str, dict[str, type[Component]]] = defaultdict(dict)
"""By kind, and then by each spelling."""


def register(name: str, *aliases: str) -> Callable[[type[ComponentT]], type[ComponentT]]:
    """Class decorator that makes a piece available under `name` in settings and search spaces."""
    if not isinstance(name, str):
        raise InputError('register needs a name: write @register("my_name")')
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"cannot register {name!r}: use lower-case letters, digits and underscores")

    def add(piece: type[ComponentT]) -> type[ComponentT]:
        if not (isinstance(piece, type) and issubclass(piece, Component) and hasattr(piece, "kind")):
            raise InputError(f"cannot register {name!r}: subclass Rule, Defense, Attack, Model or another piece")
        if not is_built_in(piece):
            _import_built_ins()
            _check_usable(name, piece)
        known, spellings = _pieces[piece.kind], list(map(_squeezed, (name, *aliases)))
        # The same class again is a notebook cell that was run twice, or a plug-in that was also imported.
        if any(each in known and _origin(known[each]) != _origin(piece) for each in spellings):
            raise InputError(f"cannot register {name!r}: a {piece.kind} of that name already exists, so rename yours")
        known |= dict.fromkeys(spellings, piece)
        piece.name = name
        return piece

    return add


def unregister(module: str) -> None:
    """Forget the pieces that `module` registered."""
    for pieces in _pieces.values():
        for spelling in [spelling for spelling, piece in pieces.items() if piece.__module__ == module]:
            del pieces[spelling]


def is_built_in(piece: type[Component]) -> bool:
    return piece.__module__.startswith("fl_core.")


def catalogue() -> dict[str, dict[str, type[Component]]]:
    """Every registered piece, by kind and name."""
    _import_built_ins()
    return {
        kind: {piece.name: piece for piece in sorted(pieces.values(), key=lambda piece: piece.name)}
        for kind, pieces in sorted(_pieces.items())
    }


def named(kind: str, name: object) -> type[Component] | None:
    """The piece that `name` stands for, in any of its spellings."""
    _import_built_ins()
    return _pieces.get(kind, {}).get(_squeezed(name))


def resolve(base: type[ComponentT], spec: Any) -> ComponentT:
    """Turn `name` or `{name: ..., option: value}` into a validated piece that is a `base`."""
    piece = spec if isinstance(spec, Component) else _build(base, spec)
    if not isinstance(piece, base):
        raise InputError(f"{piece.name} cannot be used here. Allowed: {', '.join(_names(base))}")
    return piece


def split_spec(spec: Any) -> tuple[Any, dict[str, Any]]:
    """The name and the options in a piece's written form."""
    if not isinstance(spec, Mapping):
        return spec, {}
    options = {normal_key(key): value for key, value in spec.items()}
    if len(options) != len(spec):
        raise InputError(f"an option is given twice in {dict(spec)!r}")
    if "name" not in options:
        raise InputError(f"{dict(spec)!r} has no name: write {{name: ..., option: value}}")
    return options.pop("name"), options


class ByName:
    """Marks a field, as `Annotated[Rule, ByName]`, whose value is written as a name or a mapping."""

    @classmethod
    def __get_pydantic_core_schema__(cls, base: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(lambda spec: resolve(base, spec))


def spec_of(value: Any, *, defaults: bool = False) -> Any:
    """A value as plain JSON data that parses back to it, with or without the options left at their defaults."""
    if isinstance(value, Options):
        given = dict(value) if defaults else value.changed()
        options = {key: spec_of(option, defaults=defaults) for key, option in given.items()}
        if isinstance(value, Component):
            return {"name": value.name, **options} if options else value.name
        return options
    if isinstance(value, tuple):
        return [spec_of(member, defaults=defaults) for member in value]
    return value


def _build(base: type[Component], spec: Any) -> Component:
    name, options = split_spec(spec)
    piece = named(base.kind, name)
    if piece is None:
        hint = "For one of your own, name its file with --plugin or under `plugins`"
        raise InputError(f"{unknown(base.kind, name, _names(base))}. {hint}")
    try:
        return piece.parse(options)
    except InputError as error:
        raise InputError(f"{piece.name}: {error}") from None


def _check_usable(name: str, piece: type[Component]) -> None:
    if missing := piece.missing_methods():
        raise InputError(f"cannot register {name!r}: it must define {', '.join(sorted(missing))}")
    for key, field in piece.model_fields.items():
        if any((get_origin(kind) or kind) in (list, set, dict) for kind in alternatives(field.annotation)):
            raise InputError(f"cannot register {name!r}: option {key} must be immutable, such as tuple[float, ...]")


def _origin(piece: type[Component]) -> tuple[Path | str, str]:
    file = getattr(sys.modules.get(piece.__module__), "__file__", None)
    return Path(file).resolve() if file else piece.__module__, piece.__qualname__


def _names(base: type[Component]) -> list[str]:
    return [name for name, piece in catalogue()[base.kind].items() if issubclass(piece, base)]


def _squeezed(name: object) -> str:
    """`Multi-Krum`, `multi_krum` and `MultiKrum` are one name."""
    return normal_key(name).replace("_", "")


@cache
def _import_built_ins() -> None:
    for name in _PACKAGES:
        package = importlib.import_module(f"fl_core.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if "._" not in module.name:  # private modules register nothing, and may be slow to import
                importlib.import_module(module.name)
