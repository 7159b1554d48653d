"""The base of every typed group of options: forgiving about spelling, strict about meaning."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.fields import FieldInfo

from fl_core.ground.errors import InputError, unknown

_BOUNDS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
_NOTHING = ("none", "no", "off", "false")


def normal_key(key: object) -> str:
    return str(key).strip().lower().replace("-", "_").replace(" ", "_")


class Options(BaseModel):
    """Frozen, validated options. An unknown key is an error that names the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, raising an `InputError` that names the setting, the value and what is allowed."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(_explain(cls, error)) from None

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        shapes = _shapes(cls)
        tidied: dict[str, Any] = {}
        for typed_key, value in values.items():
            key = typed_key if typed_key in shapes else normal_key(typed_key)
            if key not in shapes:
                raise unknown("setting", typed_key, shapes)
            if key in tidied:
                raise InputError(f"{key} is given twice")
            tidied[key] = shapes[key].tidy(key, value)
        return tidied

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults, in alphabetical order."""
        defaults = defaults_of(type(self))
        values = ((key, getattr(self, key)) for key in sorted(self.model_fields_set))
        return {key: value for key, value in values if key not in defaults or value != defaults[key]}


def allowed_range(field: FieldInfo) -> str:
    """A field's numeric bounds in words, such as `>= 0 and <= 1`; empty where it has none."""
    members = get_args(field.annotation) if get_origin(field.annotation) in (Union, UnionType) else ()
    rules = [*field.metadata, *(rule for member in members for rule in getattr(member, "__metadata__", ()))]
    return " and ".join(
        f"{sign} {getattr(rule, bound)}" for bound, sign in _BOUNDS.items() for rule in rules if hasattr(rule, bound)
    )


@dataclass(frozen=True)
class _Shape:
    """What a field accepts, as far as tidying its input needs to know."""

    words: frozenset[str]
    numeric: bool
    sequence: bool
    optional: bool
    """It may be None, and takes no free text, so the word `none` can only mean that."""

    def tidy(self, key: str, value: Any) -> Any:
        if (self.optional or "none" in self.words) and isinstance(value, str | bool) and normal_key(value) in _NOTHING:
            return "none" if "none" in self.words else None
        if isinstance(value, bool) and self.numeric:
            raise InputError(f"{key} = {value!r} is not allowed: it must be a number")
        if isinstance(value, str) and normal_key(value) in self.words:
            return normal_key(value)
        if self.sequence and value is not None and not isinstance(value, list | tuple):
            return (value,)
        return value


def alternatives(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from alternatives(member)
    elif get_origin(annotation) is Annotated:
        yield from alternatives(get_args(annotation)[0])
    else:
        yield annotation


@cache
def _shapes(owner: type[Options]) -> dict[str, _Shape]:
    shapes = {}
    for key, field in owner.model_fields.items():
        kinds = list(alternatives(field.annotation))
        shapes[key] = _Shape(
            words=frozenset(word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)),
            numeric=(int in kinds or float in kinds) and bool not in kinds,
            sequence=any(get_origin(kind) is tuple for kind in kinds),
            optional=type(None) in kinds and not {str, bool} & set(kinds),
        )
    return shapes


@cache
def defaults_of(owner: type[Options]) -> dict[str, Any]:
    """Of the options that have one."""
    fields = owner.model_fields.items()
    return {key: field.get_default(call_default_factory=True) for key, field in fields if not field.is_required()}


def _explain(owner: type[Options], error: ValidationError) -> str:
    problems = error.errors()
    key = str(problems[0]["loc"][0]) if problems[0]["loc"] else ""
    # A union reports one problem for each of its members; one that we worded ourselves is the most exact.
    problems = [problem for problem in problems if problem["loc"][:1] == problems[0]["loc"][:1]]
    for problem in problems:
        if problem["type"] == "value_error":
            cause = problem["ctx"]["error"]
            return f"{key}: {cause}" if key else str(cause)
    if not key:
        return f"expected a mapping of settings, not {problems[0]['input']!r}"
    field = owner.model_fields[key]
    if problems[0]["type"] == "missing":
        return f"{key} is required" + (f" ({field.description})" if field.description else "")
    wanted = " or ".join(dict.fromkeys(_plainly(problem["msg"]) for problem in problems))
    if bounds := allowed_range(field):
        out_of_range = problems[0]["type"].startswith(("greater", "less"))
        words = map(repr, sorted(_shapes(owner)[key].words))
        wanted = " or ".join([bounds, *words]) if out_of_range else f"{wanted} ({bounds})"
    if problems[0]["type"] == "too_short":
        wanted = "a list with at least one entry"
    return f"{key} = {problems[0]['input']!r} is not allowed: it must be {wanted}"


def _plainly(message: str) -> str:
    wanted = message.removeprefix("Input should be ").partition(", unable to parse")[0]
    return wanted.replace("a valid dictionary", "`key: value` lines, with a space after each colon")
