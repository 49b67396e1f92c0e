"""The tables of a result folder, each checked against its contract before it is written."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from eigenline.core import Array
from eigenline.core.diagnostics import column_correlations, reconstruction_errors, row_quality
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.fit.rotation import factor_correlations, rotated_loadings
from eigenline.pipeline.score.naming import distinct_names
from eigenline.report.sentences import index
from eigenline.schemas import outputs as contracts

_MOST_DETAILED_CELLS = 1_000_000


def _loadings(analysis: Analysis) -> pd.DataFrame:
    model = analysis.model
    return contracts.LOADINGS.validate(_by_feature(analysis, model.spectrum.loadings[:, : model.k], "PC"))


def _pls_weights(analysis: Analysis) -> pd.DataFrame | None:
    output = analysis.model.output
    return _by_feature(analysis, output.weights if output.method == "pls" else None, "PLS")


def _factor_correlations(analysis: Analysis) -> pd.DataFrame | None:
    if (correlations := factor_correlations(analysis.model)) is None:
        return None
    columns = _numbered("RC", correlations)
    return pd.DataFrame({"component": list(columns), **columns})


def _spectrum(analysis: Analysis) -> pd.DataFrame:
    spectrum = analysis.spectrum
    return pd.DataFrame(
        {
            "component": np.arange(len(spectrum.eigenvalues)) + 1,
            "eigenvalue": spectrum.eigenvalues,
            "share": spectrum.shares,
            "cumulative": np.cumsum(spectrum.shares),
            "reconstruction_rmse": reconstruction_errors(spectrum),
        }
    )


def _by_feature(analysis: Analysis, matrix: Array | None, prefix: str) -> pd.DataFrame | None:
    if matrix is None:
        return None
    return pd.DataFrame({"feature": analysis.model.columns.features, **_numbered(prefix, matrix)})


def _numbered(prefix: str, matrix: Array) -> dict[str, Array]:
    return {f"{prefix}{number}": column for number, column in enumerate(matrix.T, 1)}


def _detailed(analysis: Analysis, rows: int) -> int:
    return min(analysis.model.k, max(_MOST_DETAILED_CELLS // rows, 5))


def _column_quality(analysis: Analysis) -> pd.DataFrame:
    model = analysis.model
    k = _detailed(analysis, len(model.columns.features))
    correlations = column_correlations(model.spectrum, model.scaling, k)
    shares = _numbered("cos2_PC", correlations**2) | _numbered(
        "contribution_PC", 100 * model.spectrum.loadings[:, :k] ** 2
    )
    return pd.concat([_by_feature(analysis, correlations, "correlation_PC"), pd.DataFrame(shares)], axis=1)


def _row_quality(analysis: Analysis) -> pd.DataFrame:
    """Return each component's cos² and contribution for the rows of ranking.csv, in input order."""
    model, ranking = analysis.model, analysis.ranking
    order = np.argsort(ranking.listed.position)
    listed = ranking.listed.take(order)
    scaled = model.preparation.scaled(listed)
    cos2, contributions = row_quality(scaled, model.spectrum, _detailed(analysis, len(order)))
    if listed.weights is not None:
        contributions *= (listed.weights / analysis.checked.stats.sample.beside("weight").mean())[:, None]
    ours = _numbered("cos2_PC", cos2) | _numbered("contribution_PC", contributions)
    return pd.DataFrame({distinct_names(ours, [str(ranking.ids.name)])[0]: ranking.ids.iloc[order].array, **ours})


# By the stem of its file. A table that a result does not have is None.
TABLES: dict[str, Callable[[Analysis], pd.DataFrame | None]] = {
    "spectrum": lambda analysis: contracts.SPECTRUM.validate(_spectrum(analysis)),
    "loadings": _loadings,
    "column_quality": _column_quality,
    "row_quality": _row_quality,
    "ranking": lambda analysis: analysis.ranking.frame,
    "flagged": lambda analysis: analysis.monitoring.flagged,
    "rotated_loadings": lambda analysis: _by_feature(analysis, rotated_loadings(analysis.model), "RC"),
    "factor_correlations": _factor_correlations,
    "pillars": index.pillars_table,
    "indicators": index.indicators_table,
    "segments": lambda analysis: analysis.segment_profiles,
    "own_loadings": lambda analysis: _by_feature(analysis, analysis.monitoring.matched, "PC"),
    "pls_weights": _pls_weights,
    "categories": lambda analysis: analysis.categories and analysis.categories[0],
    "levels": lambda analysis: analysis.categories and analysis.categories[1],
}
