"""Whether the table suits PCA: KMO and Bartlett's test, and the real cause when they fail."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from eigenline.core import Array, Indices
from eigenline.core.diagnostics import dependent_columns
from eigenline.pipeline.analysis import Analysis
from eigenline.words import listing

_LEAST_KMO, _MOST_RELATED = 0.5 - 1e-9, 1000
_NEARLY_SINGULAR, _STRONG = 0.02, 0.6  # the smallest eigenvalue of the correlations; one correlation


def section(analysis: Analysis) -> dict[str, Any] | None:
    """Return the summary's ``adequacy`` (KMO and Bartlett's test), or None where those are undefined."""
    if not (found := analysis.adequacy):
        return None
    return {
        "determinant": np.exp(found.log_determinant),
        "log_determinant": found.log_determinant,
        "kmo": found.kmo,
        "kmo_by_column": found.kmo_by_column,
        "bartlett_chi_square": found.bartlett_chi_square,
        "bartlett_df": found.bartlett_df,
        "bartlett_p": found.bartlett_p,
    }


def sentence(analysis: Analysis) -> str:
    """Return what the two tests say, or why they do not apply, for the foot of the report."""
    columns = analysis.model.columns
    if columns.level_groups:
        return "KMO and Bartlett's test do not apply, as some features are the levels of a category."
    if columns.vector_groups:
        return "KMO and Bartlett's test do not apply, as some features are the numbers of a vector."
    if not (found := analysis.adequacy):
        few = len(columns.features) >= analysis.checked.rows
        why = "there are too few rows for the columns" if few else "some columns follow from others"
        if analysis.choice.evidence.correlation is None and not few:
            return "KMO and Bartlett's test are left out for a table this wide."
        return f"KMO and Bartlett's test are undefined, as {why}."
    scale = "and says little here, as some columns nearly follow from others" if _near_relation(analysis) else ""
    p = "< 0.001" if found.bartlett_p < 0.001 else f"= {found.bartlett_p:.3f}"
    return (
        f"KMO is {found.kmo:.2f} {scale or '(over 0.5 is usable, over 0.8 good)'}. "
        f"Bartlett's test that the columns are uncorrelated gives p {p}."
    )


def notes(analysis: Analysis) -> Iterator[str]:
    """Yield a note if columns follow from others, exactly or nearly, or if they share too little for PCA."""
    model, standardized = analysis.model, analysis.choice.evidence.standardized
    width = len(model.columns.features)
    if model.columns.level_groups or model.spectrum.partial or width >= analysis.checked.rows or width > _MOST_RELATED:
        return
    if model.columns.vector_groups:  # whose elements mean nothing one by one
        return
    if "snv" in model.columns.transforms.values():  # which makes every row sum to 0
        return
    if standardized.rank < width:
        relations = (
            _relation(analysis, *dependency) for dependency in dependent_columns(standardized, model.scaling.deviation)
        )
        yield f"Some columns depend exactly on others, so the rank is {standardized.rank}: {listing(relations, 3)}."
    elif near := _near_relation(analysis):
        yield (
            f"Some columns nearly follow from others: {near}, almost exactly. The correlation matrix is nearly "
            "singular, which makes KMO low and does PCA no harm."
        )
    elif (found := analysis.adequacy) and found.kmo < _LEAST_KMO:
        correlation = analysis.choice.evidence.correlation
        assert correlation is not None
        why = "the columns share little, and PCA summarizes them poorly"
        if np.abs(np.triu(correlation, 1)).max() > _STRONG and found.bartlett_p < 0.05:
            why = "the columns go together in pairs or sums, and not in broad groups that one factor would explain"
        yield f"KMO is {found.kmo:.2f}, under 0.5: {why}."


def _near_relation(analysis: Analysis) -> str:
    """Return, in words, the near-exact relation that drags KMO down, or an empty string.

    Such a relation makes the partial correlations of its columns nearly 1.
    """
    found, standardized = analysis.adequacy, analysis.choice.evidence.standardized
    if not found or found.kmo >= _LEAST_KMO or standardized.eigenvalues[-1] > _NEARLY_SINGULAR:
        return ""
    if 2 * len(found.kmo_by_column) > analysis.checked.rows:  # so few rows make a matrix nearly singular by chance
        return ""
    null, deviation = standardized.loadings[:, -1], analysis.features.digest.variance**0.5
    involved = np.flatnonzero(np.abs(null) > 0.05 * np.abs(null).max())
    column, others = involved[-1], involved[:-1]
    weights = -null[others] / null[column] * deviation[column] / deviation[others]
    return _relation(analysis, column, others, np.where(np.abs(np.abs(weights) - 1) < 0.1, np.sign(weights), weights))


def _relation(analysis: Analysis, column: int, others: Indices, weights: Array) -> str:
    """Return a linear relation among columns in words, such as "a, b and c sum to 100"."""
    names, means = analysis.model.columns.features, analysis.features.digest.mean.value
    if np.allclose(weights, -1, atol=1e-6):
        parts = [*others, column]
        total = round(means[parts].sum(), 3 - int(np.log10(analysis.model.scaling.deviation[parts].max())))
        return f"{listing(names[at] for at in parts)} sum to {total:z.3g}"
    if len(others) > 6:
        return f"{names[column]} = a weighted sum of {len(others)} columns"
    terms = (
        f"{'-' if weight < 0 else '+'} {'' if abs(abs(weight) - 1) < 1e-6 else f'{abs(weight):.4g} × '}{names[at]}"
        for at, weight in zip(others, weights, strict=True)
    )
    return f"{names[column]} = {' '.join(terms).removeprefix('+ ')} (up to a constant)"
