"""The tables of a result folder, each checked against its contract before it is written."""

from pathlib import Path

import numpy as np
import pandas as pd

from eigenline.core import Array
from eigenline.core.diagnostics import column_correlations, reconstruction_errors, row_quality
from eigenline.pipeline.fitting import rotated_loadings
from eigenline.pipeline.outcome import Outcome
from eigenline.pipeline.parts import distinct_names
from eigenline.schemas import outputs as contracts
from eigenline.sinks.writing import write_csv

_MOST_DETAILED_CELLS = 1_000_000


def write_tables(outcome: Outcome, folder: Path) -> None:
    model = outcome.model
    kept = model.spectrum.loadings[:, : model.k]
    frames = {
        "spectrum": contracts.SPECTRUM.validate(_spectrum(outcome)),
        "loadings": contracts.LOADINGS.validate(_by_feature(outcome, kept, "PC")),
        "column_quality": _column_quality(outcome),
        "row_quality": _row_quality(outcome),
        "ranking": outcome.ranking.frame,
        "flagged": outcome.watch.flagged,
    }
    if (rotated := rotated_loadings(model)) is not None:
        frames["rotated_loadings"] = _by_feature(outcome, rotated, "RC")
    if outcome.watch.matched is not None:
        frames["own_loadings"] = _by_feature(outcome, outcome.watch.matched, "PC")
    if model.output.method == "pls" and model.output.weights is not None:
        frames["pls_weights"] = _by_feature(outcome, model.output.weights, "PLS")
    for name, frame in frames.items():
        write_csv(frame, folder / f"{name}.csv")
    model.save(folder / "model")


def _spectrum(outcome: Outcome) -> pd.DataFrame:
    spectrum = outcome.spectrum
    return pd.DataFrame(
        {
            "component": np.arange(len(spectrum.eigenvalues)) + 1,
            "eigenvalue": spectrum.eigenvalues,
            "share": spectrum.shares,
            "cumulative": np.cumsum(spectrum.shares),
            "reconstruction_rmse": reconstruction_errors(spectrum),
        }
    )


def _by_feature(outcome: Outcome, matrix: Array, prefix: str) -> pd.DataFrame:
    return pd.DataFrame({"feature": outcome.model.columns.features, **_numbered(prefix, matrix)})


def _numbered(prefix: str, matrix: Array) -> dict[str, Array]:
    return {f"{prefix}{number}": column for number, column in enumerate(matrix.T, 1)}


def _detailed(outcome: Outcome, rows: int) -> int:
    return min(outcome.model.k, max(_MOST_DETAILED_CELLS // rows, 5))


def _column_quality(outcome: Outcome) -> pd.DataFrame:
    model = outcome.model
    k = _detailed(outcome, len(model.columns.features))
    correlations = column_correlations(model.spectrum, model.scaling, k)
    shares = _numbered("cos2_PC", correlations**2) | _numbered(
        "contribution_PC", 100 * model.spectrum.loadings[:, :k] ** 2
    )
    return pd.concat([_by_feature(outcome, correlations, "correlation_PC"), pd.DataFrame(shares)], axis=1)


def _row_quality(outcome: Outcome) -> pd.DataFrame:
    """For the rows of ranking.csv, in input order."""
    model, ranking = outcome.model, outcome.ranking
    order = np.argsort(ranking.listed.position)
    scaled = model.scaling.apply(ranking.listed.values[order])
    cos2, contributions = row_quality(scaled, model.spectrum, _detailed(outcome, len(order)))
    ours = _numbered("cos2_PC", cos2) | _numbered("contribution_PC", contributions)
    return pd.DataFrame({distinct_names(ours, [str(ranking.ids.name)])[0]: ranking.ids.iloc[order].array, **ours})
