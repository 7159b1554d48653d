"""Pieces defined in a notebook or in the running script. They have no file to send, so they travel pickled."""

import inspect
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
from pydantic import BaseModel
from torch import Tensor

from fl_core.ground.errors import InputError
from fl_core.ground.registry import Component, named, register, unregister
from fl_core.settings import Settings

_MAIN = "__main__"
_BOOKKEEPING = ("_abc_", "__pydantic", "model_")
_received: dict[type[Component], str] = {}


def digest_of(piece: type[Component]) -> str | None:
    """A hash of its code, and of the functions and values of the session that this code names."""
    if piece.__module__ != _MAIN:
        return None
    return _received.get(piece) or str(joblib.hash(list(_contents(piece, set(), piece.name))))[:16]


def pickled_pieces(settings: Settings) -> bytes | None:
    from ray import cloudpickle

    classes = {each for piece in settings.pieces() for part in piece.parts() for each in type(part).__mro__}
    own = [
        each for each in classes if each.__module__ == _MAIN and issubclass(each, Component) and "name" in vars(each)
    ]
    return cloudpickle.dumps([(each, digest_of(each)) for each in own]) if own else None


def use_pickled_pieces(content: bytes | None) -> None:
    """In a worker: make these, and no others, its pieces from the main process."""
    from ray import cloudpickle

    unregister(_MAIN)
    _received.clear()
    for piece, digest in cloudpickle.loads(content) if content else ():
        _received[piece] = digest
        if named(piece.kind, piece.name) is not piece:
            register(piece.name)(piece)


def _contents(value: Any, seen: set[int], owner: str) -> Iterator[Any]:
    """Without line numbers and file names, which differ each time that a notebook is run."""
    if isinstance(value, staticmethod | classmethod | property | cached_property):
        value = getattr(value, "__func__", None) or getattr(value, "fget", None) or value.func  # type: ignore[union-attr]
    value = inspect.unwrap(value) if isinstance(value, FunctionType) else value
    if isinstance(value, CodeType):
        yield value.co_code, value.co_names
        inner = list(value.co_consts)
    elif isinstance(value, ModuleType):
        yield value.__name__
        return
    elif isinstance(value, type | FunctionType):
        yield value.__module__, value.__qualname__
        if value.__module__ != _MAIN or id(value) in seen:
            return
        seen.add(id(value))
        inner = _of_class(value) if isinstance(value, type) else _of_function(value)
    elif isinstance(value, list | tuple | dict):
        inner = list(value.items() if isinstance(value, dict) else value)
    elif type(value).__module__ == _MAIN and hasattr(value, "__dict__"):
        inner = [type(value), vars(value)]
    else:
        yield _hash_of(value, owner)
        return
    for each in inner:
        yield from _contents(each, seen, owner)


def _of_class(cls: type) -> list[Any]:
    members = {
        key: member
        for key, member in sorted(vars(cls).items())
        if not key.startswith(_BOOKKEEPING) and (isinstance(member, FunctionType) or not key.startswith("__"))
    }
    defaults = {key: field.default for key, field in cls.model_fields.items()} if issubclass(cls, BaseModel) else {}
    return [cls.__bases__, members, defaults]


def _of_function(function: FunctionType) -> list[Any]:
    scope = function.__globals__
    used = {name: scope[name] for name in sorted(_names(function.__code__)) if name in scope}
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, used, enclosed]


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


def _hash_of(value: Any, owner: str) -> str:
    if isinstance(value, Tensor):  # its pickle holds its address
        value = value.detach().cpu().numpy()
    try:
        return str(joblib.hash(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value))
    except Exception as error:
        raise InputError(f"{owner} uses a {type(value).__name__}, which cannot be sent to workers: {error}") from None
