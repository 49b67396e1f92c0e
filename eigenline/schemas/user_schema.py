"""A user's own pandera schema: what it declares of each column, and which rows of a frame fail which of its checks."""

import copy
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal

import pandas as pd
import pandera.pandas as pa
import yaml
from attrs import frozen

from eigenline.errors import SetupError
from eigenline.schemas import stored_form
from eigenline.words import listing

Kind = Literal["whole", "number", "flag", "time", "day", "text", "category", ""]
_KINDS: dict[str, Kind] = {  # by how the name of a pandera type starts
    "int[0-9]|uint": "whole",
    "float|double|decimal": "number",
    "bool": "flag",
    "datetime|timestamp": "time",
    "date": "day",
    "str|large_str": "text",
    "category|dictionary": "category",
}
_IN_WORDS = {"not_nullable": "that it has a value", "field_uniqueness": "that it is unique"}
_TOGETHER = "multiple_fields_uniqueness"


@frozen
class Breach:
    """The rows that fail one check."""

    column: str  # empty for a check of whole rows
    check: str  # such as "less_than(50)", or "that it is unique"
    rows: Sequence[int]  # by the frame's index; none if the check gives one answer for all of them


@frozen(eq=False)
class UserSchema:
    """A pandas schema of pandera's, and the name by which messages call it."""

    name: str
    definition: pa.DataFrameSchema

    @classmethod
    def of(cls, given: Any) -> "UserSchema":
        """Return the schema of a ``DataFrameSchema`` or a ``DataFrameModel``, or raise ValueError."""
        schema = given.to_schema() if hasattr(given, "to_schema") else given
        if not isinstance(schema, pa.DataFrameSchema):
            raise ValueError("give a YAML or JSON file, or a DataFrameSchema or DataFrameModel from pandera.pandas")
        if schema.parsers or any(column.parsers for column in schema.columns.values()):
            raise ValueError("it has parsers, which change values; run it on the frame first, and pass what it returns")
        levels = getattr(schema.index, "indexes", [schema.index] if schema.index else [])
        as_columns = {
            level.name: pa.Column(
                level.dtype, level.checks, nullable=level.nullable, unique=level.unique, required=False
            )
            for level in levels
            if level.name
        }
        return cls(schema.name or "the schema", schema.add_columns(as_columns))

    @classmethod
    def parse(cls, content: bytes, where: str) -> "UserSchema":
        """Return the schema in the content of a YAML or JSON file."""
        try:
            is_json = content.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"{")  # YAML would read 1e50 as text
            schema = stored_form.schema_from(json.loads(content) if is_json else yaml.safe_load(content))
        except (ValueError, TypeError, LookupError, AttributeError, yaml.YAMLError, pa.errors.SchemaInitError) as error:
            cause = " ".join(str(error).split()) if isinstance(error, ValueError | TypeError | yaml.YAMLError) else ""
            raise SetupError(
                f"{where} is no pandera schema in YAML or JSON ({cause[:200] or 'it lists no columns'}). "
                "Write one with the schema's to_yaml. Python code is never loaded from a file."
            ) from None
        return cls(schema.name or where.rpartition("/")[2], schema)

    def for_new_rows(self, needed: Collection[str], target: str) -> "UserSchema":
        """Return the schema for rows that a model scores: they need only the model's columns, and no target."""
        schema = copy.deepcopy(self.definition)
        for name, column in schema.columns.items():
            column.required = column.required and name in needed
        if not set(self.unique_together) <= set(needed):
            schema.unique = None
        if target:  # which a check of whole rows may look at
            schema.checks = []
        if target in schema.columns:
            schema = schema.add_columns({target: pa.Column(nullable=True, required=False)})
        return UserSchema(self.name, schema)

    def to_json(self) -> str:
        """Return the schema as pandera stores it, without the checks that are code."""
        return stored_form.to_json(self.definition)

    @property
    def notes(self) -> list[str]:
        """Return what the summary says of the checks that cannot be stored."""
        parts = [self.definition, *self.definition.columns.values()]
        code = [_name_of(check) for part in parts for check in part.checks if not stored_form.is_storable(check)]
        if not code:
            return []
        return [f"These checks are code, and so are not saved with the model: {listing(dict.fromkeys(code))}."]

    @property
    def sees_whole_rows(self) -> bool:
        """Return whether a check may look at any column, named in the schema or not."""
        grouped = any(check.groupby for column in self.definition.columns.values() for check in column.checks)
        return grouped or bool(self.definition.checks)

    @property
    def unique_together(self) -> list[str]:
        """Return the columns whose values, taken together, may not repeat."""
        return list(self.definition.unique or ())

    def columns_among(self, names: Sequence[str]) -> dict[str, pa.Column]:
        """Return its columns by name, with each pattern replaced by those of a table's ``names`` that it matches."""
        columns: dict[str, pa.Column] = {}
        for name, column in self.definition.columns.items():
            matching = [heading for heading in names if heading and re.match(name, heading)] if column.regex else []
            columns |= dict.fromkeys(matching or [str(name)], column)
        return columns | {name: pa.Column(nullable=True) for name in self.unique_together if name not in columns}

    def kind_of(self, column: pa.Column | None) -> Kind:
        """Return what a column is declared to hold, or nothing if the schema leaves that open."""
        dtype = str(self.definition.dtype or (column.dtype if column else "")).lower()
        return next((kind for start, kind in _KINDS.items() if re.match(start, dtype)), "")

    def cell_breaches(self, columns: Mapping[str, pa.Column], frame: pd.DataFrame) -> Iterator[Breach]:
        """Yield the failures of the checks that judge each cell by itself, in any run of a table's rows."""
        bare = {
            name: pa.Column(
                checks=[*filter(_judges_cells, column.checks), *_of_levels(column)], nullable=column.nullable
            )
            for name, column in columns.items()
        }
        return self._breaches(pa.DataFrameSchema(bare), frame)

    def table_breaches(self, columns: Mapping[str, pa.Column], frame: pd.DataFrame) -> Iterator[Breach]:
        """Yield the failures of uniqueness and of checks that are code. The frame has all the table's rows."""
        bare = {
            name: pa.Column(
                checks=[check for check in column.checks if not _judges_cells(check)],
                nullable=True,
                unique=column.unique,
                report_duplicates="exclude_first",
            )
            for name, column in columns.items()
            if needs_all_rows(column)
        }
        together = self.unique_together or None
        schema = pa.DataFrameSchema(bare, self.definition.checks, unique=together, report_duplicates="exclude_first")
        return self._breaches(schema, frame)

    def _breaches(self, schema: pa.DataFrameSchema, frame: pd.DataFrame) -> Iterator[Breach]:
        try:
            schema.validate(frame, lazy=True, inplace=True)
        except pa.errors.SchemaErrors as found:
            for error in found.schema_errors:
                cases, check = error.failure_cases, _name_of(error.check)
                rows = cases["index"].dropna().unique() if isinstance(cases, pd.DataFrame) and "index" in cases else []
                if check == _TOGETHER:
                    check = f"that {listing(self.unique_together)} are unique together"
                if isinstance(cases, str):
                    check += f" (which raised {cases})"
                column = error.schema.name if isinstance(error.schema, pa.Column) else ""
                yield Breach(column, _IN_WORDS.get(check, check), sorted(map(int, rows)))


class SchemaName(str):
    """The setting for a schema that was given as a Python object: its name, which is what is stored, and itself."""

    schema: UserSchema

    @classmethod
    def of(cls, given: Any) -> "SchemaName":
        """Return the setting for a ``DataFrameSchema`` or a ``DataFrameModel``."""
        name = cls((schema := UserSchema.of(given)).name)
        name.schema = schema
        return name


def needs_all_rows(column: pa.Column) -> bool:
    """Return whether a column has a demand that cannot be checked block by block."""
    return column.unique or not all(map(_judges_cells, column.checks))


def levels_of(column: pa.Column) -> list[Any]:
    """Return the levels that a column's category type lists, if it lists any."""
    levels = getattr(column.dtype, "categories", None)
    return [] if levels is None else list(levels)


def expects_words(column: pa.Column) -> bool:
    """Return whether a column's levels or checks are written as text, so that 01 is not 1."""
    arguments = [value for check in column.checks for value in (check.statistics or {}).values()]
    values = [item for value in arguments for item in (value if pd.api.types.is_list_like(value) else [value])]
    return any(isinstance(value, str) for value in (*values, *levels_of(column)))


def _of_levels(column: pa.Column) -> list[pa.Check]:
    return [pa.Check.isin(levels)] if (levels := levels_of(column)) else []


def _judges_cells(check: pa.Check) -> bool:
    return stored_form.is_storable(check) and check.name in stored_form.CELL_CHECKS


def _name_of(check: pa.Check | str) -> str:
    return check if isinstance(check, str) else str(check.error or check.name)
