"""Every setting, declared once. The command line, the TOML files and Prefect's form are all made from these models.

The types are plain (an empty string or 0 for "not set"), because Prefect's form shows a union as a row of tabs.
"""

import codecs
import difflib
import re
import tomllib
from collections.abc import Container
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from eigenline.errors import InputError
from eigenline.schemas.urls import is_database, without_secret

Method = Literal["pca", "pls", "loadings", "information-gain", "stepwise", "lasso", "genetic"]
M = TypeVar("M", bound=BaseModel)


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
    transpose: bool = Field(default=False, description="The samples are in columns and the measurements in rows.")
    names_from: str = Field(default="", description="In a long table, the column that says what each value is of.")
    values_from: str = Field(default="", description="In a long table, the column of values.")
    duplicate_names: Literal["refuse", "number"] = Field(
        default="refuse", description="What to do when two columns have the same name."
    )
    short_rows: Literal["refuse", "fill", "drop"] = Field(
        default="refuse", description="What to do with a line that has too few fields."
    )
    totals_row: Literal["auto", "keep", "drop"] = Field(
        default="auto", description="drop leaves out the last row; keep takes every row for data."
    )
    missing: list[str] = Field(default=[], description="Another spelling of a missing value, such as -999.")
    max_missing: float = Field(
        default=0.5, ge=0, le=1, description="A column with a larger share of gaps is left out of a fit."
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, values: Any) -> Any:
        """A list of one needs no brackets, None is the default, and a path is its text, and a dict is by column."""
        if not isinstance(values, dict):
            return values
        lists = {name for name, field in cls.model_fields.items() if isinstance(field.default, list)}
        given = {key: str(own) if isinstance(own, Path) else own for key, own in values.items() if own is not None}
        for key in (key for key in ("transform", "order") if isinstance(given.get(key), dict)):
            pairs = values[key].items()
            given[key] = [f"{name}={own if isinstance(own, str) else ' < '.join(map(str, own))}" for name, own in pairs]
        return {
            key: [own] if key in lists and isinstance(own, str | int | float) else own for key, own in given.items()
        }

    @model_validator(mode="after")
    def _one_way_to_read(self) -> Self:
        if self.table and self.query:
            raise ValueError("give either --table or --query")
        if bool(self.names_from) != bool(self.values_from):
            raise ValueError("a long table needs both --names-from and --values-from")
        if self.names_from and self.names_from.lower() == self.values_from.lower():
            raise ValueError("--names-from and --values-from are two different columns")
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


class Running(BaseModel):
    model_config = Reading.model_config

    out: str = Field(default="", description="The result folder, as a path or a URL such as s3://bucket/result.")
    dask: str = Field(default="", description="The address of a Dask scheduler, or local.")

    @field_validator("out", "dask")
    @classmethod
    def _no_secret(cls, value: str) -> str:
        return without_secret(value)


class Delivering(Running):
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
            raise ValueError("--to-table needs --to, the database's URL")
        return self


class Fitting(BaseModel):
    model_config = Reading.model_config

    target: str = Field(default="", description="The column to predict. k is then chosen by held-out performance.")
    group: str = Field(default="", description="Rows with the same value here stay in the same fold.")
    time: str = Field(
        default="", description="The column that orders the rows: folds go forward, and flags form episodes."
    )
    id: str = Field(default="", title="Id column", description="The column that names the rows.")
    weight: str = Field(default="", description="The column of row weights, as in a survey.")
    count: str = Field(default="", description="The column that says how many rows each one stands for.")
    category: list[str] = Field(default=[], description="A column that is a category, even if it holds numbers.")
    exclude: list[str] = Field(default=[], description="A column to leave out.")
    include: list[str] = Field(
        default=[], description="A numeric column to use although it looks like an id or a counter."
    )
    categories: Literal["auto", "all", "none"] = Field(
        default="auto",
        description="Whether text columns are features. auto: with a target, or if they outnumber the numeric ones.",
    )
    order: list[str] = Field(
        default=[], description="Levels that are ordered, lowest first, such as size=S,M,L. They become numbers."
    )
    fill: Literal["model", "mean"] = Field(
        default="model", description="A gap is filled from the rest of its row, or with its column's mean."
    )
    transform: list[str] = Field(
        default=[], description="none, log, rank, power, snv or circle: for all numbers, or for one as in sales=log."
    )
    k: str = Field(
        default="auto", title="k", description="Components to keep: a number, a share of the variance (0.8), or a rule."
    )
    standardize: bool = Field(default=True, description="Give every column the same variance.")
    task: Literal["auto", "classification", "regression"] = Field(default="auto", description="What the target holds.")
    model: str = Field(default="", description="What predicts the target: lda, or a scikit-learn class such as SVC.")
    scoring: str = Field(default="", description="The scikit-learn scorer that chooses k.")
    max_components: int = Field(default=100, ge=1, description="The largest k that is tried against a target.")

    @field_validator("transform")
    @classmethod
    def _known_transforms(cls, values: list[str]) -> list[str]:
        kinds = ("none", "log", "rank", "power", "snv", "circle")
        if unknown := [value for value in values if value.rpartition("=")[2] not in kinds]:
            raise ValueError(f"{unknown[0]!r} is not KIND or COLUMN=KIND, with a kind among {', '.join(kinds)}")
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
            raise ValueError("--model and --scoring need --target, the column to predict")
        return self


class Presenting(BaseModel):
    model_config = Reading.model_config

    period: str = Field(
        default="", description="A panel's year or wave. One model is fitted, and rows are ranked within each period."
    )
    label: str = Field(default="", description="The column that colours the plots.")
    lower_is_better: list[str] = Field(default=[], description="A column in which less is better, or all.")
    higher_is_better: list[str] = Field(default=[], description="A column in which more is better, or all.")
    method: Method = Field(default="pca", description="The reduction whose output goes into scores.parquet.")
    index: str = Field(
        default="",
        title="Index file",
        description="Rank by a composite index: a table of each indicator's pillar, direction and weight.",
    )
    normalize: Literal["z", "minmax"] = Field(
        default="z", description="How an index puts its indicators on one scale: z-scores, or 0 to 100."
    )
    segments: str = Field(
        default="none",
        pattern=r"^(none|auto|[2-9]|[1-9][0-9])$",
        description="Group the rows on the kept components: auto, or a number of segments from 2 to 99.",
    )
    rotate: Literal["none", "varimax", "promax"] = Field(
        default="none", description="Also give the kept components rotated. promax lets them correlate."
    )
    component_name: list[str] = Field(default=[], description="Your name for PC1; repeat it for PC2 and so on.")
    rank_by: str = Field(
        default="PC1",
        pattern=r"^([Pp][Cc][1-9][0-9]*|index)$",
        description="A component such as PC2, or index for the kept ones weighted by variance.",
    )
    false_alarm_rate: float = Field(
        default=0.01, gt=0, le=0.2, description="The share of normal rows that may be flagged."
    )
    lags: int = Field(
        default=0, ge=0, le=20, description="Earlier rows to put beside each row. It needs a time column."
    )


class Settings(Reading, Delivering, Presenting, Fitting):
    """What to do with the table, and how to read it. The defaults suit most tables."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.lags and not self.time:
            raise ValueError("--lags needs --time, the column that orders the rows")
        if self.index and (self.lower_is_better or self.higher_is_better):
            raise ValueError(
                "--index takes each direction from its file; leave out --lower-is-better and --higher-is-better"
            )
        if self.index and self.lags:
            raise ValueError("--index scores each row by itself, and --lags joins several; leave one out")
        if self.lags and self.count:
            raise ValueError("--lags follows the rows one by one, and --count says each is several; leave one out")
        if self.lags and self.group:
            raise ValueError("--lags follows one series, and --group says there are several; give each its own table")
        if self.method not in ("pca", "loadings") and not self.target:
            raise ValueError(f"--method {self.method} needs --target, the column to predict")
        return self

    @field_validator("index")
    @classmethod
    def _index_has_no_secret(cls, value: str) -> str:
        return without_secret(value)


class Applying(Reading, Delivering):
    """How to read the new rows, and what to write."""

    reconstruct: bool = Field(
        default=False, description="Also write the rows rebuilt from k components, in original units."
    )


class Comparing(Reading, Running, Fitting):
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
    """The column that an order names, if any, and its levels. ``>=65`` is a level."""
    *column, words = re.split("(?<![<>])=", order, maxsplit=1)
    return "".join(column), [word.strip() for word in words.split(" < " if " < " in words else ",")]


def read_toml(path: Path) -> dict[str, Any]:
    """A settings file's values. A key may be spelled as its option is."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    return {key.replace("-", "_"): value for key, value in values.items()}


def build(model: type[M], values: dict[str, Any], source: str = "") -> M:
    """Validate settings, and explain everything that is wrong with them in one message."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(error, model, source)) from None


def _explain(error: ValidationError, model: type[BaseModel], source: str) -> str:
    lines = []
    for problem in error.errors():
        name = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, model.model_fields, 1)
            message = "no such setting" + "".join(f"; the nearest is {each}" for each in close)
        elif problem["type"] == "string_pattern_mismatch":
            message = f"{problem['input']!r} is not allowed. {model.model_fields[name].description}".rstrip(".")
        option = name if source else f"--{name.replace('_', '-')}"
        lines.append(": ".join(filter(None, [source, name and option, message])) + ".")
    return "\n".join(lines)
