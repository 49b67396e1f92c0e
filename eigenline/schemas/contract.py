"""The contract of a table that comes in: a pandera schema, kept in the form in which pandera stores it.

Only the columns that are about to be checked become pandera objects, so a table of 200,000 columns costs nothing.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
from attrs import frozen

from eigenline.schemas.settings import Check

if TYPE_CHECKING:  # pandera is loaded only for a table that needs it
    from eigenline.schemas.user_schema import UserSchema

LARGEST_VALUE = 1e50  # far below where fourth powers overflow

_FINITE = {"min_value": -LARGEST_VALUE, "max_value": LARGEST_VALUE, "error": "a finite number"}
_NUMBER = {"description": "feature", "dtype": "float64", "coerce": True, "nullable": True, "in_range": _FINITE}
_FROM_SETTINGS = "from the data set's checks"
_NO_DEMANDS = {"description", "title", "nullable", "required", "report_duplicates"}


@frozen
class Failure:
    """The cells of one column that miss one demand, from pandera's failure cases."""

    column: str
    rows: list[int]
    demand: str  # such as "at most 50"
    from_a_check: bool  # as against a demand on every table


@frozen
class Contract:
    """What each column must satisfy, as pandera's stored description of that column, by name."""

    columns: Mapping[str, Mapping[str, Any]]
    schema: "UserSchema | None" = None  # the user's own, which is checked beside these

    @classmethod
    def of(cls, numeric: Iterable[str], categories: Iterable[str] = (), side: Mapping[str, str] = {}) -> "Contract":
        """Return the contract that every table has.

        Numbers are finite or missing. A column's description holds its roles.
        """
        columns: dict[str, Mapping[str, Any]] = dict.fromkeys(numeric, _NUMBER)
        columns |= {name: {"description": "category", "nullable": True} for name in categories}
        for name in side.values():
            roles = " ".join(role for role, column in side.items() if column == name)
            columns[name] = {"description": roles, "nullable": True, "required": False}
        return cls(columns)

    @classmethod
    def from_json(cls, text: str) -> "Contract":
        """Return the contract in a contract.json. One of format 1 leaves unsaid that numbers are finite."""
        columns = json.loads(text)["columns"]
        return cls(
            {
                name: _NUMBER | demands if demands.get("dtype") == "float64" else demands
                for name, demands in columns.items()
            }
        )

    def to_json(self) -> str:
        """Return the contract as JSON that ``pandera.pandas.DataFrameSchema.from_json`` loads."""
        indent = 1 if len(self.columns) <= 1000 else None  # nobody reads a longer one, and indenting is slow
        return json.dumps({"schema_type": "dataframe", "api": "pandas", "columns": self.columns}, indent=indent)

    def with_checks(self, checks: Mapping[str, Check]) -> "Contract":
        """Return the contract with these checks in place of those that a data set's file gave before."""
        columns = {name: _without_checks(demands) for name, demands in self.columns.items()}
        for name, check in checks.items():
            demands = columns.setdefault(name, {"nullable": True})
            if check.min is not None:
                error = f"at least {check.min:g}"
                demands["greater_than_or_equal_to"] = {"min_value": check.min, "error": error, "title": _FROM_SETTINGS}
            if check.max is not None:
                error = f"at most {check.max:g}"
                demands["less_than_or_equal_to"] = {"max_value": check.max, "error": error, "title": _FROM_SETTINGS}
            if check.unique:
                demands |= {"unique": True, "report_duplicates": "exclude_first", "title": _FROM_SETTINGS}
        return Contract(columns, self.schema)

    @cached_property
    def demanding(self) -> list[str]:
        """Return the columns of which more is asked than finite numbers, so that no quick screen can clear them."""
        return [name for name, demands in self.columns.items() if demands != _NUMBER and _has_demands(demands)]

    @property
    def unique(self) -> list[str]:
        """Return the columns in which no value may repeat."""
        return [name for name, demands in self.columns.items() if demands.get("unique")]

    def failures(self, frame: pd.DataFrame) -> list[Failure]:
        """Return the failures in a block of rows, whose columns are some of the contract's.

        Uniqueness is left to `repeats`.
        """
        return _validate({name: {**self.columns[name], "unique": False} for name in frame}, frame)

    def repeats(self, name: str, column: pd.Series) -> Sequence[int]:
        """Return the first few rows of a whole column whose value an earlier row already has."""
        suspects = column[column.duplicated(keep=False) & column.notna()].head(1000).to_frame(name)
        found = _validate(
            {name: {"unique": self.columns[name]["unique"], "report_duplicates": "exclude_first"}}, suspects
        )
        return sorted(row for failure in found for row in failure.rows)


def _has_demands(column: Mapping[str, Any]) -> bool:
    return bool(column.keys() - _NO_DEMANDS) or not column.get("nullable")


def _without_checks(column: Mapping[str, Any]) -> dict[str, Any]:
    ours = {key for key, value in column.items() if isinstance(value, dict) and value.get("title") == _FROM_SETTINGS}
    ours |= {"unique", "report_duplicates", "title"} if column.get("title") == _FROM_SETTINGS else set()
    return {key: value for key, value in column.items() if key not in ours}


def _validate(columns: Mapping[str, Mapping[str, Any]], frame: pd.DataFrame) -> list[Failure]:
    """Return pandera's failure cases for a frame under these columns' demands, by column and demand."""
    import pandera.pandas as pa

    from eigenline.schemas.stored_form import column_from

    try:
        pa.DataFrameSchema({name: column_from(demands) for name, demands in columns.items()}).validate(
            frame, lazy=True, inplace=True
        )
    except pa.errors.SchemaErrors as errors:
        cases = errors.failure_cases.replace({"check": {"not_nullable": "a value"}})
        return [
            Failure(column, [int(row) for row in failed["index"].dropna()] or [0], demand, demand != _FINITE["error"])
            for (column, demand), failed in cases.groupby(["column", "check"], sort=False)
        ]
    return []
