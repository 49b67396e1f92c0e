"""The pandera contracts of the table that comes in and of the tables that go out."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import pandera.pandas as pa

from eigenline.schemas.settings import Check

LARGEST_VALUE = 1e50  # far below where fourth powers overflow
FINITE = "is a finite number"


def input_schema(numeric: Iterable[str], checks: Mapping[str, Check]) -> pa.DataFrameSchema:
    """Numbers are finite or missing, and within the ranges that a data set asks for."""
    columns = {}
    for name in numeric:
        demands = [pa.Check.in_range(-LARGEST_VALUE, LARGEST_VALUE, error=FINITE)]
        check = checks.get(name, Check())
        if check.min is not None:
            demands.append(pa.Check.ge(check.min, error=f"is at least {check.min:g}"))
        if check.max is not None:
            demands.append(pa.Check.le(check.max, error=f"is at most {check.max:g}"))
        columns[name] = pa.Column("float64", demands, nullable=True)
    return pa.DataFrameSchema(columns)


def failures(schema: pa.DataFrameSchema, frame: pd.DataFrame) -> list[tuple[str, int, str]]:
    """Every failed cell, as its column, its index label and what was expected of it."""
    try:
        schema.validate(frame, lazy=True, inplace=True)
    except pa.errors.SchemaErrors as errors:
        cases = errors.failure_cases
        return list(zip(cases["column"], cases["index"], cases["check"], strict=True))
    return []


def repeats(column: pd.Series) -> list[int]:
    """The index labels of the first few values that an earlier row already has."""
    suspects = column[column.duplicated(keep=False) & column.notna()].head(1000).to_frame("value")
    schema = pa.DataFrameSchema({"value": pa.Column(unique=True, report_duplicates="exclude_first")})
    return [label for _, label, _ in failures(schema, suspects)]


def contract(numeric: Iterable[str], side: Mapping[str, str]) -> str:
    """A data set's columns as a pandera schema in JSON. Each column's description holds its roles."""
    columns = {name: pa.Column("float64", nullable=True, description="feature") for name in numeric}
    for name in side.values():
        roles = " ".join(role for role, own in side.items() if own == name)
        columns[name] = pa.Column(nullable=True, required=False, description=roles)
    return str(pa.DataFrameSchema(columns).to_json())


def side_roles(stored: str) -> dict[str, str]:
    """From a stored contract, the column of each role other than feature."""
    columns = pa.DataFrameSchema.from_json(stored).columns
    return {role: name for name, column in columns.items() for role in column.description.split() if role != "feature"}


def _all_finite(frame: pd.DataFrame) -> bool:
    return bool(np.isfinite(frame.select_dtypes("float").to_numpy()).all())


_FINITE = pa.Check(_all_finite, error="every number is finite")
_SHARE = pa.Check.in_range(0, 1 + 1e-9)

SPECTRUM = pa.DataFrameSchema(
    {
        "component": pa.Column(int, unique=True),
        "eigenvalue": pa.Column(float, [pa.Check.ge(0), pa.Check(lambda values: values.is_monotonic_decreasing)]),
        "share": pa.Column(float, _SHARE),
        "cumulative": pa.Column(float, _SHARE),
    },
    checks=_FINITE,
)
LOADINGS = pa.DataFrameSchema(
    {"feature": pa.Column(unique=True)},
    checks=[
        _FINITE,
        pa.Check(lambda frame: np.allclose((frame.iloc[:, 1:] ** 2).sum(), 1), error="loadings have unit length"),
    ],
)
SCORES = pa.DataFrameSchema(
    {"flagged": pa.Column(bool), "T2": pa.Column(float, pa.Check.ge(0)), "SPE": pa.Column(float, pa.Check.ge(0))},
    checks=pa.Check(lambda frame: _all_finite(frame.drop(columns=["observed", "expected"])), error="scores are finite"),
)
RANKING = pa.DataFrameSchema(
    {
        "rank": pa.Column(checks=[pa.Check.ge(1), pa.Check(lambda ranks: ranks.is_monotonic_increasing)]),
        "score": pa.Column(float),
        "percentile": pa.Column(float, pa.Check.in_range(0, 100)),
    }
)
