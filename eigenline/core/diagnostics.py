"""What a spectrum says about the columns and rows, and about whether PCA suits the table."""

import numpy as np
from attrs import frozen
from scipy.special import chdtrc

from eigenline.core import Array, Indices
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import Spectrum


@frozen(eq=False)
class Adequacy:
    """Whether the columns are correlated enough to be worth reducing."""

    log_determinant: float
    kmo: float
    kmo_by_column: Array
    bartlett_chi_square: float
    bartlett_df: int
    bartlett_p: float


def adequacy(correlation: Array, spectrum: Spectrum, rows: int) -> Adequacy:
    """Return the Kaiser-Meyer-Olkin measure and Bartlett's test, from full-rank correlations and their spectrum."""
    columns = len(correlation)
    root = spectrum.loadings / np.sqrt(spectrum.eigenvalues)
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    plain, partial = (np.square(matrix - np.diag(np.diag(matrix))).sum(0) for matrix in (correlation, root @ root.T))
    both = np.maximum(plain + partial, 1e-300)
    log_determinant = float(np.log(spectrum.eigenvalues).sum())
    chi_square = max(-(rows - 1 - (2 * columns + 5) / 6) * log_determinant, 0.0)
    df = columns * (columns - 1) // 2
    kmo = float(plain.sum() / both.sum())
    return Adequacy(log_determinant, kmo, plain / both, chi_square, df, float(chdtrc(df, chi_square)))


def column_correlations(spectrum: Spectrum, scaling: Scaling, k: int) -> Array:
    """Return each column's correlation with each of the first k components (columns by k).

    Its square is the column's cos².
    """
    spread = np.where(scaling.spread > 0, scaling.spread, 1.0)
    return spectrum.root[:, :k] / spread[:, None]


def row_quality(scaled: Array, spectrum: Spectrum, k: int) -> tuple[Array, Array]:
    """Return each row's cos² on each component, and its contribution to it in percent (both rows by k)."""
    squares = (scaled @ spectrum.loadings[:, :k]) ** 2
    lengths = np.maximum(np.einsum("ij,ij->i", scaled, scaled)[:, None], 1e-300)
    return squares / lengths, 100 * squares / ((spectrum.rows - 1) * spectrum.eigenvalues[:k])


def reconstruction_errors(spectrum: Spectrum) -> Array:
    """Return the root mean squared error of a scaled cell rebuilt from k components, for k = 1, 2, ..."""
    unlisted = max(spectrum.total - spectrum.eigenvalues.sum(), 0.0) if spectrum.partial else 0.0
    left = np.append(np.cumsum(spectrum.eigenvalues[::-1])[::-1][1:], 0.0) + unlisted
    return np.sqrt(left * (spectrum.rows - 1) / (spectrum.rows * spectrum.columns))


def dependent_columns(spectrum: Spectrum, deviation: Array) -> list[tuple[int, Indices, Array]]:
    """Return (column, earlier columns, coefficients) for each column that is an exact combination of earlier ones.

    The spectrum is a standardized one. Its null space is reduced to echelon form from the last column backwards.
    """
    null = np.linalg.svd(spectrum.loadings)[0][:, spectrum.rank :].T
    relations = []
    for row in range(len(null)):
        last = int(np.flatnonzero(np.abs(null[row:]).max(0) > 1e-6)[-1])
        pivot = row + int(np.abs(null[row:, last]).argmax())
        null[[row, pivot]] = null[[pivot, row]]
        null[row] /= null[row, last]
        null -= np.outer(null[:, last] * (np.arange(len(null)) != row), null[row])
        relations.append(last)
    found = []
    for column, weights in zip(relations, null, strict=True):
        others = np.setdiff1d(np.flatnonzero(np.abs(weights) > 1e-6), [column])
        found.append((column, others, -weights[others] * deviation[column] / deviation[others]))
    return found[::-1]


def distance_contrast(points: Array) -> float | None:
    """Return the median over the points of (farthest - nearest) / nearest distance; None if all points coincide.

    Near 0, "nearest" has lost its meaning.
    """
    squares = np.diag(products := points @ points.T)
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))
    farthest = distances.max(1)
    nearest = np.where(distances > 1e-6 * farthest.max(), distances, np.inf).min(1)
    usable = np.isfinite(nearest)
    return float(np.median(farthest[usable] / nearest[usable] - 1)) if usable.any() else None
