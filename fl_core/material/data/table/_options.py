"""The options of the data sets that read a table. Importing them does not import pandas."""

import re
import unicodedata
import warnings
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from fl_core.ground.errors import InputError
from fl_core.material.data.base import DataSource
from fl_core.material.data.labels import MULTI_LABEL
from fl_core.material.data.reading import refuse_idle

# The option `label` shares its name with `Component.label`, which stays the name shown in results.
warnings.filterwarnings("ignore", message='Field name "label" in "(Table|Text|Banking77)" shadows')

_INVISIBLE = re.compile("[\x00\x1a\xad\u200b\u200e\u200f\ufeff]")
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴-⁹]+")


def tidy(cell: str) -> str:
    """Without the differences that a reader cannot see: padding, kinds of space, composed accents."""
    cell = _INVISIBLE.sub("", cell)
    if not cell.isascii():
        # On its own, NFKC would turn 10² into 102.
        cell = unicodedata.normalize("NFKC", _SUPERSCRIPTS.sub(r"^\g<0>", cell))
    return " ".join(cell.split())


def name_key(name: str) -> str:
    """`Patient ID`, `patient-id` and `patient_id` are one name."""
    return re.sub(r"[ _-]+", "_", tidy(name).casefold())


class TableFile(DataSource):
    """Which file, how it is written, and how its rows are split."""

    # YAML reads a column named 2024, or the marker -999, as a number.
    model_config = ConfigDict(coerce_numbers_to_str=True)
    role_options: ClassVar[tuple[str, ...]] = ("label", "client_column", "group", "text")

    path: str = Field(description="the file")
    columns: tuple[str, ...] = Field(default=(), description="the column names of a file without a header")
    missing: tuple[str, ...] = Field(
        default=("?", "NA", "N/A", "NaN", "null"), description="what means missing, besides an empty cell"
    )
    client_column: str | None = Field(
        default=None, description="the column that says which client holds a row, for the partition column"
    )
    group: str | None = Field(
        default=None, description="rows that agree in this column stay on one side of every split"
    )
    test_path: str | None = Field(
        default=None, description="a separate test file, read like the main one; default a share of the main one"
    )
    test_fraction: float = Field(default=0.2, gt=0, lt=1, description="the share of rows in the test set")
    split_seed: int = Field(default=0, ge=0, description="picks the test set; a trial's seed does not")
    single_row_classes: bool = Field(default=False, description="allow a class with one row, which is for training")
    delimiter: str | None = Field(default=None, description="one character, or tab; default detected")
    decimal: Literal["point", "comma"] | None = Field(default=None, description="the decimal mark; default detected")
    encoding: str | None = Field(default=None, description="such as cp1251 or shift_jis; default detected")
    sheet: str | None = Field(default=None, description="the sheet of a workbook; default the only one with cells")

    @field_validator("label", mode="before", check_fields=False)
    @classmethod
    def _one_column(cls, given: Any) -> Any:
        if isinstance(given, list | tuple):
            raise InputError(f"it must name one column: {MULTI_LABEL}")
        return given

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given and given.lower() in ("tab", "\t", r"\t"):
            return "tab"
        if given is not None and (len(given) != 1 or given in '"\r\n'):
            raise InputError(f"{given!r} is not allowed: it must be tab, or one character such as ';'")
        return given

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str | None) -> str | None:
        try:
            "a".encode(given or "utf-8")
        except LookupError:
            raise InputError(f"{given!r} is not the name of a text encoding, such as cp1251") from None
        return given

    @model_validator(mode="after")
    def _one_role_for_a_column(self) -> Self:
        roles: dict[str, str] = {}
        for option, name in self.named_columns():
            earlier = roles.setdefault(name_key(name), option)
            if earlier != option and {earlier, option} != {"client_column", "group"}:
                raise InputError(f"column {name!r} is named under both {earlier} and {option}: keep one")
        return self

    @model_validator(mode="after")
    def _one_test_set(self) -> Self:
        if self.test_path is not None:
            refuse_idle(self, "test_path gives the test set", "test_fraction", "split_seed")
        return self

    def changed(self) -> dict[str, Any]:
        fields = type(self).model_fields
        return {key: value for key, value in sorted(vars(self).items()) if value != fields[key].default}

    def named_columns(self) -> list[tuple[str, str]]:
        """Each column that is given a role, after the option that gives it. The label is the first."""
        given = [(option, vars(self)[option]) for option in self.role_options if vars(self)[option] is not None]
        return [(option, name) for option, names in given for name in ([names] if isinstance(names, str) else names)]

    @property
    def label_column(self) -> str | None:
        """The option `label`."""
        return vars(self)["label"]

    def paths(self) -> tuple[str, ...]:
        return (self.path,) if self.test_path is None else (self.path, self.test_path)


class TableOptions(TableFile):
    """How the columns become features."""

    role_options: ClassVar[tuple[str, ...]] = (*TableFile.role_options, "categorical", "numeric", "dates", "drop")

    text: tuple[str, ...] = Field(default=(), description="columns of free text")
    categorical: tuple[str, ...] = Field(default=(), description="columns of categories, however they look")
    numeric: tuple[str, ...] = Field(default=(), description="columns of quantities, however they look")
    dates: tuple[str, ...] = Field(default=(), description="columns of dates or times, however they look")
    drop: tuple[str, ...] = Field(default=(), description="columns to leave out")
    date_format: tuple[str, ...] = Field(
        default=(), description="such as %d/%m/%Y; dates that can be read in only one way need none"
    )
    vocabulary: int = Field(default=2000, ge=1, description="the most words kept for a text column")
    max_categories: int = Field(
        default=30, ge=1, description="the most values kept for a column; rarer ones share one feature"
    )
