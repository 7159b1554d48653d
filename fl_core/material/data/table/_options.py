"""The options of the data set `table`."""

import warnings
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from fl_core.ground.errors import InputError
from fl_core.material.data.base import DataSource
from fl_core.material.data.table._raw import name_key

# The option `label` shares its name with `Component.label`, which stays the name shown in results.
warnings.filterwarnings("ignore", message='Field name "label" in "Table(Options)?" shadows')


class TableOptions(DataSource):
    """Which file, how it is written, and the role of each column."""

    # YAML reads a column named 2024, or the marker -999, as a number.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: str = Field(description="the file")
    label: str = Field(description="the column that holds the class")
    columns: tuple[str, ...] = Field(default=(), description="the column names of a file without a header")

    text: tuple[str, ...] = Field(default=(), description="columns of free text")
    categorical: tuple[str, ...] = Field(default=(), description="columns of categories, however they look")
    numeric: tuple[str, ...] = Field(default=(), description="columns of quantities, however they look")
    drop: tuple[str, ...] = Field(default=(), description="columns to leave out")
    missing: tuple[str, ...] = Field(
        default=("?", "NA", "N/A", "NaN", "null"), description="what means missing, besides an empty cell"
    )
    vocabulary: int = Field(default=2000, ge=1, description="the most words kept for a text column")
    max_categories: int = Field(
        default=30, ge=1, description="the most values kept for a column; rarer ones share one feature"
    )

    client_column: str | None = Field(
        default=None, description="the column that says which client holds a row, for the partition column"
    )
    group: str | None = Field(
        default=None, description="rows that agree in this column stay on one side of every split"
    )
    test_fraction: float = Field(default=0.2, gt=0, lt=1, description="the share of rows in the test set")
    split_seed: int = Field(default=0, ge=0, description="picks the test set; a trial's seed does not")

    delimiter: str | None = Field(default=None, description="one character, or tab; default detected")
    decimal: Literal["point", "comma"] | None = Field(default=None, description="the decimal mark; default detected")
    encoding: str | None = Field(default=None, description="such as cp1251 or shift_jis; default detected")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given is None:
            return None
        if given.lower() in ("tab", "\t", r"\t"):
            return "tab"
        if len(given) != 1 or given in '"\r\n':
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

    @property
    def label_column(self) -> str:
        """The option `label`."""
        return str(vars(self)["label"])

    def changed(self) -> dict[str, Any]:
        fields = type(self).model_fields
        return {key: value for key, value in sorted(vars(self).items()) if value != fields[key].default}

    def named_columns(self) -> list[tuple[str, str]]:
        """Each column that is given a role, after the option that gives it."""
        single = [("label", self.label_column), ("client_column", self.client_column), ("group", self.group)]
        lists = ("text", "categorical", "numeric", "drop")
        listed = [(option, name) for option in lists for name in getattr(self, option)]
        return [(option, name) for option, name in single + listed if name is not None]

    def paths(self) -> tuple[str, ...]:
        return (self.path,)
