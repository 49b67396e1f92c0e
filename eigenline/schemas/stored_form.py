"""A pandera schema to and from the mappings that pandera writes as YAML or JSON.

pandera's own reader needs further packages in its older versions, and each version reads only some of the forms in
which checks have been written. This reads them all, and never loads code.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import pandera.pandas as pa

# pandera's own checks that judge each cell by itself.
CELL_CHECKS = frozenset(
    {"equal_to", "not_equal_to", "greater_than", "greater_than_or_equal_to", "less_than", "less_than_or_equal_to"}
    | {"in_range", "isin", "notin", "str_matches", "str_contains", "str_startswith", "str_endswith", "str_length"}
)
_CHECKS = CELL_CHECKS | {"unique_values_eq"}
_OF_A_COLUMN = ("dtype", "nullable", "unique", "required", "regex", "report_duplicates")
_OF_A_TABLE = ("name", "dtype", "strict", "ordered", "unique")
_OF_A_CHECK = ("error", "ignore_na", "raise_warning")
_REMARKS = ("name", "title", "description", "metadata", "coerce", "checks", "default", "drop_invalid_rows")


def schema_from(stored: Mapping[str, Any]) -> pa.DataFrameSchema:
    """Return the schema of a mapping. A named level of its index becomes a column that may be absent."""
    levels = {level["name"]: {**level, "required": False} for level in stored.get("index") or () if level.get("name")}
    columns = {str(name): column_from(column or {}) for name, column in {**levels, **stored["columns"]}.items()}
    checks = [_check_from(name, arguments, "") for name, arguments in _listed(stored.get("checks"))]
    return pa.DataFrameSchema(columns, checks, **{key: stored[key] for key in _OF_A_TABLE if stored.get(key)})


def column_from(stored: Mapping[str, Any]) -> pa.Column:
    """Return the column of a mapping, whose checks stand under ``checks`` or beside its other keys."""
    beside = [(key, arguments) for key, arguments in stored.items() if key not in (*_OF_A_COLUMN, *_REMARKS)]
    named = [*beside, *_listed(stored.get("checks"))]
    checks = [_check_from(name, arguments, stored.get("dtype") or "") for name, arguments in named]
    return pa.Column(checks=checks, **{key: stored[key] for key in _OF_A_COLUMN if stored.get(key) is not None})


def _listed(checks: Any) -> Iterator[tuple[str, Any]]:
    """Yield each check's name and arguments, from a mapping by name or from a list."""
    if isinstance(checks, Mapping):
        yield from checks.items()
    else:
        yield from ((check["options"]["check_name"], check) for check in checks or ())


def _check_from(name: str, arguments: Any, dtype: str) -> pa.Check:
    if name not in _CHECKS:
        raise ValueError(f"{name} is none of pandera's own checks")
    given = dict(arguments) if isinstance(arguments, Mapping) else {"value": arguments}
    given |= given.pop("options", None) or {}
    options = {key: given.pop(key) for key in _OF_A_CHECK if key in given}
    remarks = (*_REMARKS, "check_name", "n_failure_cases")
    values = {key: _typed(value, dtype) for key, value in given.items() if key not in remarks}
    only = [values.pop("value")] if "value" in values else []
    check: pa.Check = getattr(pa.Check, name)(*only, **values, **options)
    return check


def _typed(value: Any, dtype: str) -> Any:
    """Return a check's argument in its column's type. Dates are stored as text."""
    if isinstance(value, list):
        return [_typed(item, dtype) for item in value]
    if not dtype.startswith("date") or isinstance(value, bool | None):
        return value
    return pd.Timestamp(value).date() if dtype == "date" else pd.Timestamp(value)


def is_storable(check: pa.Check) -> bool:
    """Return whether a check is one of pandera's own, and so is a name with arguments and no code."""
    return check.name in _CHECKS and bool(check.statistics) and not check.groupby


def to_json(schema: pa.DataFrameSchema) -> str:
    """Return a schema as JSON that pandera loads, without the checks that are code."""
    columns = {
        name: {key: getattr(column, key) for key in _OF_A_COLUMN} | {"checks": _stored(column.checks)}
        for name, column in schema.columns.items()
    }
    stored = {key: getattr(schema, key) for key in _OF_A_TABLE} | {"checks": _stored(schema.checks)}
    return json.dumps({"schema_type": "dataframe", **stored, "columns": columns}, indent=1, default=_plain)


def _stored(checks: list[pa.Check]) -> list[dict[str, Any]]:
    return [{**(check.statistics or {}), "options": _options_of(check)} for check in filter(is_storable, checks)]


def _options_of(check: pa.Check) -> dict[str, Any]:
    return {"check_name": check.name} | {key: getattr(check, key) for key in _OF_A_CHECK}


def _plain(value: Any) -> Any:
    """Return what JSON can hold of a NumPy value, a set, a pattern, a date or a type."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, set | frozenset | range):
        return sorted(value, key=str)
    return getattr(value, "pattern", str(value))
