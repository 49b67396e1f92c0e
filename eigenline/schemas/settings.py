"""Every setting, declared once. The command line, the TOML files and Prefect's form are all made from these models.

The types are plain (an empty string or 0 for "not set"), because Prefect's form shows a union as a row of tabs.
"""

import codecs
import re
import warnings
from collections.abc import Container
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from eigenline.errors import InputError, option
from eigenline.schemas.building import build as build
from eigenline.schemas.urls import is_database, without_secret

Method = Literal["pca", "pls", "loadings", "information-gain", "stepwise", "lasso", "genetic"]

# The marks that a setting may carry, as in ``Annotated[str, SHAPES_FIT]``.
SHAPES_FIT = "a data set's reference is fitted again when this is edited"
FIXED = "a data set's stored nights were read with this, so it cannot be edited"
REMEMBERED = "a model reads new rows with this too, where other reading options depend on the file"


class Reading(BaseModel):
    """How to read a table. Each of these is worked out from the file unless it is given."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True, hide_input_in_errors=True)

    table: str = Field(default="", description="The table or view to read from a database, as NAME or SCHEMA.NAME.")
    query: str = Field(default="", description="A SELECT whose rows are read from a database.")
    sheet: str = Field(default="", description="The workbook sheet to read, by name or number.")
    encoding: str = Field(default="", description="The text encoding, such as cp949 or latin-1.")
    delimiter: Literal["auto", "comma", "semicolon", "tab", "pipe", "space"] = Field(
        default="auto", description="What separates the fields."
    )
    decimal: Literal["auto", "point", "comma"] = Field(default="auto", description="The decimal mark.")
    dates: Literal["auto", "day-first", "month-first", "year-first"] = Field(
        default="auto", description="How to read 01/02/2026."
    )
    header: str = Field(
        default="auto", pattern=r"^(auto|none|[1-9][0-9]*)$", description="The line with the column names, or none."
    )
    transpose: Annotated[bool, REMEMBERED] = Field(
        default=False, description="The samples are in columns and the measurements in rows."
    )
    names_from: Annotated[str, REMEMBERED] = Field(
        default="", description="In a long table, the column that says what each value is of."
    )
    values_from: Annotated[str, REMEMBERED] = Field(default="", description="In a long table, the column of values.")
    duplicate_names: Annotated[Literal["refuse", "number"], REMEMBERED] = Field(
        default="refuse", description="What to do when two columns have the same name."
    )
    short_rows: Literal["refuse", "fill", "drop"] = Field(
        default="refuse", description="What to do with a line that has too few fields."
    )
    totals_row: Literal["auto", "keep", "drop"] = Field(
        default="auto", description="drop leaves out the last row; keep takes every row for data."
    )
    missing: Annotated[list[str], REMEMBERED] = Field(
        default=[], description="Another spelling of a missing value, such as -999."
    )
    max_missing: Annotated[float, REMEMBERED] = Field(
        default=0.5, ge=0, le=1, description="A column with a larger share of gaps is left out of a fit."
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, values: Any) -> Any:
        """Return the values in the fields' own types, from the looser forms that people type.

        A list of one needs no brackets, None means the default, a path becomes text, and a dict is by column.
        """
        if not isinstance(values, dict):
            return values
        lists = {name for name, field in cls.model_fields.items() if isinstance(field.default, list)}
        given = {
            key: str(value) if isinstance(value, Path) else value for key, value in values.items() if value is not None
        }
        for key in (key for key in ("transform", "order") if isinstance(given.get(key), dict)):
            pairs = values[key].items()
            given[key] = [
                f"{name}={value if isinstance(value, str) else ' < '.join(map(str, value))}" for name, value in pairs
            ]
        return {
            key: [value] if key in lists and isinstance(value, str | int | float) else value
            for key, value in given.items()
        }

    @model_validator(mode="after")
    def _one_way_to_read(self) -> Self:
        if self.table and self.query:
            raise InputError(f"give either {option('table')} or {option('query')}")
        if bool(self.names_from) != bool(self.values_from):
            raise InputError(f"a long table needs both {option('names_from')} and {option('values_from')}")
        if self.names_from and self.names_from.lower() == self.values_from.lower():
            raise InputError(f"{option('names_from')} and {option('values_from')} are two different columns")
        return self

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            b"".decode((name and codecs.lookup(name).name) or "ascii")
        except LookupError:
            raise ValueError("no such text encoding; try utf-8, utf-16, cp1252 or cp949") from None
        return name

    @field_validator("decimal", "delimiter", mode="before")
    @classmethod
    def _mark_by_name(cls, value: Any) -> Any:
        marks = {".": "point", ",": "comma", ";": "semicolon", "\t": "tab", "\\t": "tab", "|": "pipe", " ": "space"}
        return marks.get(value, value) if isinstance(value, str) else value


with warnings.catch_warnings(action="ignore"):  # pydantic has a deprecated method with the name of the field

    class Expecting(BaseModel):
        """What a table is held to."""

        model_config = Reading.model_config

        schema: str = Field(  # type: ignore[assignment]
            default="",
            description="Your own pandera schema, as a YAML or JSON file. A table that fails it is rejected.",
        )

        @field_validator("schema", mode="plain", json_schema_input_type=str)
        @classmethod
        def _file_or_object(cls, value: Any) -> str:
            if type(value) is str:
                return without_secret(value)
            from eigenline.schemas.user_schema import SchemaName  # which loads pandera

            return value if isinstance(value, SchemaName) else SchemaName.of(value)


class Running(BaseModel):
    """Where the result goes, and which machines do the work."""

    model_config = Reading.model_config

    out: str = Field(default="", description="The result folder, as a path or a URL such as s3://bucket/result.")
    dask: str = Field(default="", description="The address of a Dask scheduler, or local.")

    @field_validator("out", "dask")
    @classmethod
    def _no_secret(cls, value: str) -> str:
        return without_secret(value)


class Delivering(Running):
    """Where the result goes, with a database table that gets the scores too."""

    to: str = Field(default="", description="A postgresql:// or sqlite:/// URL where the scores are written as well.")
    to_table: str = Field(
        default="", description="The table for them, which Eigenline creates. By default eigenline_scores."
    )

    @field_validator("to")
    @classmethod
    def _a_database(cls, value: str) -> str:
        if without_secret(value) and not is_database(value):
            raise ValueError("give a URL such as postgresql://user@host/database or sqlite:///scores.db")
        return value

    @model_validator(mode="after")
    def _goes_somewhere(self) -> Self:
        if self.to_table and not self.to:
            raise InputError(f"{option('to_table')} needs {option('to')}, the database's URL")
        return self


class Fitting(BaseModel):
    """Which columns play which role, how they are prepared, and how k is chosen."""

    model_config = Reading.model_config

    target: Annotated[str, SHAPES_FIT] = Field(
        default="", description="The column to predict. k is then chosen by held-out performance."
    )
    group: Annotated[str, SHAPES_FIT] = Field(
        default="", description="Rows with the same value here stay in the same fold."
    )
    time: Annotated[str, SHAPES_FIT] = Field(
        default="", description="The column that orders the rows: folds go forward, and flags form episodes."
    )
    id: Annotated[str, SHAPES_FIT] = Field(default="", title="Id column", description="The column that names the rows.")
    weight: Annotated[str, SHAPES_FIT, FIXED] = Field(
        default="", description="The column of row weights, as in a survey."
    )
    count: Annotated[str, SHAPES_FIT, FIXED] = Field(
        default="", description="The column that says how many rows each one stands for."
    )
    category: Annotated[list[str], FIXED] = Field(
        default=[], description="A column that is a category, even if it holds numbers."
    )
    exclude: Annotated[list[str], SHAPES_FIT] = Field(default=[], description="A column to leave out.")
    include: Annotated[list[str], FIXED] = Field(
        default=[], description="A numeric column to use although it looks like an id or a counter."
    )
    categories: Annotated[Literal["auto", "all", "none"], FIXED] = Field(
        default="auto",
        description="Whether text columns are features. auto: with a target, or if they outnumber the numeric ones.",
    )
    order: Annotated[list[str], FIXED] = Field(
        default=[], description="Levels that are ordered, lowest first, such as size=S,M,L. They become numbers."
    )
    fill: Annotated[Literal["model", "mean"], SHAPES_FIT] = Field(
        default="model", description="A gap is filled from the rest of its row, or with its column's mean."
    )
    transform: Annotated[list[str], SHAPES_FIT] = Field(
        default=[],
        description="auto, none, log, rank, power, snv, counts, diff, return or circle: for all numbers, "
        "or for one as in sales=log.",
    )
    k: Annotated[str, SHAPES_FIT] = Field(
        default="auto",
        title="k",
        description="Components to keep: a number, a share of the variance (0.8), a rule, or neighbours=0.9.",
    )
    standardize: Annotated[bool, SHAPES_FIT] = Field(default=True, description="Give every column the same variance.")
    robust: Annotated[bool, SHAPES_FIT] = Field(
        default=False, description="Fit the components to the bulk of the rows, without outliers. All rows are scored."
    )
    task: Annotated[Literal["auto", "classification", "regression"], SHAPES_FIT] = Field(
        default="auto", description="What the target holds."
    )
    model: Annotated[str, SHAPES_FIT] = Field(
        default="", description="What predicts the target: lda, or a scikit-learn class such as SVC."
    )
    scoring: Annotated[str, SHAPES_FIT] = Field(default="", description="The scikit-learn scorer that chooses k.")
    max_components: Annotated[int, SHAPES_FIT] = Field(
        default=100, ge=1, description="The largest k that is tried against a target."
    )

    @field_validator("transform")
    @classmethod
    def _known_transforms(cls, values: list[str]) -> list[str]:
        kinds = ("none", "log", "rank", "power", "snv", "counts", "diff", "return", "circle")
        if "auto" in values and set(values) & set(kinds):
            raise ValueError("auto chooses the kind for all columns. Beside it, give only COLUMN=KIND")
        if unknown := [value for value in values if value != "auto" and value.rpartition("=")[2] not in kinds]:
            raise ValueError(f"{unknown[0]!r} is not auto, KIND or COLUMN=KIND, with a kind among {', '.join(kinds)}")
        return values

    @field_validator("k")
    @classmethod
    def _known_k(cls, value: str) -> str:
        if value != "auto":
            from eigenline.core.rules import parse_request

            parse_request(value)
        return value

    @model_validator(mode="after")
    def _predicts_something(self) -> Self:
        if (self.model or self.scoring) and not self.target:
            raise InputError(
                f"{option('model')} and {option('scoring')} need {option('target')}, the column to predict"
            )
        return self


class Presenting(BaseModel):
    """How the rows are ranked, grouped, flagged and reduced once the components are known."""

    model_config = Reading.model_config

    period: Annotated[str, SHAPES_FIT] = Field(
        default="", description="A panel's year or wave. One model is fitted, and rows are ranked within each period."
    )
    label: Annotated[str, SHAPES_FIT] = Field(default="", description="The column that colours the plots.")
    lower_is_better: Annotated[list[str], SHAPES_FIT] = Field(
        default=[], description="A column in which less is better, or all."
    )
    higher_is_better: Annotated[list[str], SHAPES_FIT] = Field(
        default=[], description="A column in which more is better, or all."
    )
    method: Annotated[Method, SHAPES_FIT] = Field(
        default="pca", description="The reduction whose output goes into scores.parquet."
    )
    index: Annotated[str, SHAPES_FIT] = Field(
        default="",
        title="Index file",
        description="Rank by a composite index: a table of each indicator's pillar, direction and weight.",
    )
    normalize: Annotated[Literal["z", "minmax"], SHAPES_FIT] = Field(
        default="z", description="How an index puts its indicators on one scale: z-scores, or 0 to 100."
    )
    segments: Annotated[str, SHAPES_FIT] = Field(
        default="none",
        pattern=r"^(none|auto|[2-9]|[1-9][0-9])$",
        description="Group the rows on the kept components: auto, or a number of segments from 2 to 99.",
    )
    rotate: Annotated[Literal["none", "varimax", "promax"], SHAPES_FIT] = Field(
        default="none", description="Also give the kept components rotated. promax lets them correlate."
    )
    whiten: Annotated[bool, SHAPES_FIT] = Field(default=False, description="Give each score unit variance.")
    component_name: Annotated[list[str], SHAPES_FIT] = Field(
        default=[], description="Your name for PC1; repeat it for PC2 and so on."
    )
    rank_by: Annotated[str, SHAPES_FIT] = Field(
        default="PC1",
        pattern=r"^([Pp][Cc][1-9][0-9]*|index)$",
        description="A component such as PC2, or index for the kept ones weighted by variance.",
    )
    false_alarm_rate: Annotated[float, SHAPES_FIT] = Field(
        default=0.01, gt=0, le=0.2, description="The share of normal rows that may be flagged."
    )
    lags: Annotated[int, FIXED] = Field(
        default=0, ge=0, le=20, description="Earlier rows to put beside each row. It needs a time column."
    )


class Settings(Reading, Expecting, Delivering, Presenting, Fitting):
    """What to do with the table, and how to read it. The defaults suit most tables."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.lags and not self.time:
            raise InputError(f"{option('lags')} needs {option('time')}, the column that orders the rows")
        if self.index and (self.lower_is_better or self.higher_is_better):
            raise InputError(
                f"{option('index')} takes each direction from its file; leave out {option('lower_is_better')} and "
                f"{option('higher_is_better')}"
            )
        if self.index and self.lags:
            raise InputError(
                f"{option('index')} scores each row by itself, and {option('lags')} joins several; leave one out"
            )
        if self.whiten and self.method not in ("pca", "pls"):
            raise InputError(
                f"{option('whiten')} is for components, and {option('method', self.method)} keeps columns; "
                "leave one out"
            )
        if self.lags and self.count:
            raise InputError(
                f"{option('lags')} follows the rows one by one, and {option('count')} says each is several; "
                "leave one out"
            )
        if self.lags and self.group:
            raise InputError(
                f"{option('lags')} follows one series, and {option('group')} says there are several; "
                "give each its own table"
            )
        if self.method not in ("pca", "loadings") and not self.target:
            raise InputError(f"{option('method', self.method)} needs {option('target')}, the column to predict")
        return self

    @field_validator("index")
    @classmethod
    def _index_has_no_secret(cls, value: str) -> str:
        return without_secret(value)


class Applying(Reading, Expecting, Delivering):
    """How to read the new rows, and what to write."""

    reconstruct: bool = Field(
        default=False, description="Also write the rows rebuilt from k components, in original units."
    )


class Comparing(Reading, Expecting, Running, Fitting):
    """What to compare the methods on, and how to read the table."""

    budget: float = Field(default=20, gt=0, description="The seconds that each slow method may take.")


class Check(BaseModel):
    """What a data set demands of one column."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    min: float | None = None
    max: float | None = None
    unique: bool = False


class Watching(Settings):
    """How to read the nights, and what to watch in them."""

    mute: list[str] = Field(default=[], description="A column that is never to alarm.")
    holidays: str = Field(
        default="",
        description="A country such as DE, or a part of one such as DE-BY. A quiet or busy holiday there is no alarm.",
    )

    @field_validator("holidays")
    @classmethod
    def _known_country(cls, value: str) -> str:
        if value:
            holidays_of(value)
        return value

    def settings(self) -> Settings:
        """Return those that say how a table is read and reduced."""
        return Settings(**self.model_dump(include=set(Settings.model_fields), exclude_unset=True))


def marked(mark: str) -> list[str]:
    """Return the names of the settings that carry this mark."""
    return [name for name, field in Settings.model_fields.items() if mark in field.metadata]


@cache
def holidays_of(code: str) -> Container[object]:
    """Return the public holidays of a country or a part of one, in which ISO days can be looked up."""
    import holidays  # which takes a while, and most data sets have none

    country, _, part = code.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdiv=part or None)
    except NotImplementedError:
        raise ValueError("no such country or part of one; give an ISO 3166 code such as DE, US or DE-BY") from None


def parse_order(order: str) -> tuple[str, list[str]]:
    """Return the column that an --order value names, or "", and its levels. ``>=65`` is a level."""
    *column, words = re.split("(?<![<>])=", order, maxsplit=1)
    return "".join(column), [word.strip() for word in words.split(" < " if " < " in words else ",")]
