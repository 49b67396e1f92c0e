"""The pandera contracts of the tables that go out."""

import numpy as np
import pandas as pd
import pandera.pandas as pa

pa.DataFrameSchema.register_default_backends(pd.DataFrame)  # imports, which belong with the others


def _scores_are_finite(frame: pd.DataFrame) -> bool:
    """Return whether every number is finite, but for the id, flagged rows' details and an index's parts."""
    may_lack = frame.columns.str.fullmatch("observed|expected|score|(pillar|subindex): .*")
    return _all_finite(frame.loc[:, ~may_lack].iloc[:, 1:])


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
    checks=pa.Check(_scores_are_finite, error="scores are finite"),
)
RANKING = pa.DataFrameSchema(
    {
        "rank": pa.Column(checks=[pa.Check.ge(1), pa.Check(lambda ranks: ranks.is_monotonic_increasing)]),
        "score": pa.Column(float),
        "percentile": pa.Column(float, pa.Check.in_range(0, 100)),
    }
)
