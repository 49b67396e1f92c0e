"""The decomposition: every eigenvalue, and the loadings of every component that has variance."""

from collections.abc import Iterable

import numpy as np
from attrs import evolve, frozen

from eigenline.core import EPSILON, Array
from eigenline.core.moments import Digest, Moments
from eigenline.core.scaling import Scaling

LARGEST_EXACT_SIDE = 4000  # with more rows and more columns than this, only the leading components are found
PARTIAL_COMPONENTS = 200  # how many, by default
_RESOLVED = 1e-8  # squaring the rows leaves an eigenvalue this far below the first with about eight digits
_WELL_RESOLVED = 1e-5  # and this one with eleven
_TINY_SVD, _SMALL_SVD = 2e8, 2e9  # floating-point operations


@frozen(eq=False)
class Spectrum:
    """Eigenvalues in falling order, and unit-length loadings (columns by components)."""

    eigenvalues: Array
    loadings: Array
    total: float  # the variance of all columns, which a partial spectrum does not add up to
    rows: int
    solver: str  # "covariance", "svd", "gram" or "randomized"

    @property
    def rank(self) -> int:
        """Return the number of components that have variance."""
        return int(np.count_nonzero(self.eigenvalues))

    @property
    def columns(self) -> int:
        """Return the number of columns that were decomposed."""
        return len(self.loadings)

    @property
    def partial(self) -> bool:
        """Return whether only the leading components were computed."""
        return self.solver == "randomized"

    @property
    def root(self) -> Array:
        """Return the loadings times their components' standard deviations. ``root @ root.T`` is the covariance."""
        return self.loadings * np.sqrt(self.eigenvalues[: self.loadings.shape[1]])

    @property
    def shares(self) -> Array:
        """Return each component's share of the total variance, from 0 to 1."""
        return self.eigenvalues / (self.total or 1.0)

    def flipped(self, signs: Array) -> "Spectrum":
        """Return the spectrum with each component's loadings multiplied by its sign."""
        return evolve(self, loadings=self.loadings * signs)


def decompose(digest: Digest, scaling: Scaling, most: int | None = None) -> Spectrum:
    """Return the spectrum of the scaled table, by the cheapest exact route; a partial one if the table is huge.

    ``most`` says that no more loadings than that are needed.
    """
    if isinstance(digest, Moments):
        return _from_covariance(digest, scaling)
    rows = _varying(scaling.apply(digest.values), scaling)
    side = min(rows.shape)
    if side > LARGEST_EXACT_SIDE:
        return _randomized(rows, scaling, most or PARTIAL_COMPONENTS)
    if side * rows.size > _TINY_SVD and len(rows) == side:
        spectrum = _from_gram(rows, scaling, most)
        if side * rows.size > _SMALL_SVD or spectrum.eigenvalues[-1] > _WELL_RESOLVED * spectrum.eigenvalues[0]:
            return spectrum
    return from_root(rows, scaling, len(rows))


def needs_rows(spectrum: Spectrum, request: object) -> bool:
    """Return whether the requested k reaches eigenvalues too small for a covariance or Gram matrix to resolve."""
    if spectrum.solver not in ("covariance", "gram") or not spectrum.rank:
        return False
    if isinstance(request, int):
        last = spectrum.eigenvalues[:request][-1]
    else:
        last = spectrum.eigenvalues[-1 if isinstance(request, float) and request > 1 - 1e-6 else 0]
    return bool(last < _RESOLVED * spectrum.eigenvalues[0])


def correlation_of(moments: Moments, scaling: Scaling) -> Array:
    """Return the correlation matrix, with zeros for constant columns."""
    inverse = np.divide(1, scaling.deviation, out=np.zeros_like(scaling.deviation), where=scaling.deviation > 0)
    return moments.scatter * np.outer(inverse, inverse) / max(moments.count - 1, 1)


def triangular_root(blocks: Iterable[Array]) -> Array:
    """Return R of the QR decomposition of the stacked blocks. It has their singular values, in bounded memory."""
    root = None
    for block in blocks:
        root = np.asarray(np.linalg.qr(block if root is None else np.vstack([root, block]), mode="r"))
    assert root is not None
    return root


def from_root(root: Array, scaling: Scaling, rows: int) -> Spectrum:
    """Return the spectrum from a skinny SVD of the scaled rows, or of any matrix with the same scatter."""
    _, singular, vectors = np.linalg.svd(_varying(root, scaling), full_matrices=False)
    values = singular**2 / max(rows - 1, 1)
    floor = values[0] * (max(root.shape) * EPSILON) ** 2 + _rounding(scaling, vectors.T, scaling.scale)
    return _finish(values, vectors.T, values > floor, scaling, rows, "svd")


def _from_covariance(moments: Moments, scaling: Scaling) -> Spectrum:
    """Return the spectrum from an eigendecomposition of the correlation matrix, rescaled if need be."""
    values, vectors = np.linalg.eigh(correlation_of(moments, scaling))
    values, vectors = values[::-1], vectors[:, ::-1]
    floor = values[0] * max(len(values), 32) * EPSILON + _rounding(scaling, vectors, scaling.deviation)
    real = values > floor
    if real.any() and not np.isin(scaling.spread, (0, 1)).all():
        # Going through the correlations keeps the small components of columns in very different units.
        root = (vectors[:, real] * np.sqrt(values[real])).T * scaling.spread
        _, singular, rotated = np.linalg.svd(root, full_matrices=False)
        values, vectors, real = singular**2, rotated.T, singular > 0
    return _finish(values, vectors, real, scaling, moments.count, "covariance")


def _from_gram(rows: Array, scaling: Scaling, most: int | None) -> Spectrum:
    """Return the spectrum of a large wide table, through its rows-by-rows matrix."""
    squares, left = np.linalg.eigh(rows @ rows.T)
    squares, left = squares[::-1], left[:, ::-1]
    real = squares > squares[0] * len(rows) * EPSILON
    wanted = min(int(real.sum()), most or len(rows))
    vectors = ((left[:, :wanted] / np.sqrt(squares[:wanted])).T @ rows).T
    return _finish(squares / (len(rows) - 1), vectors, real, scaling, len(rows), "gram")


def _randomized(rows: Array, scaling: Scaling, components: int) -> Spectrum:
    from sklearn.utils.extmath import randomized_svd

    _, singular, vectors = randomized_svd(rows, components, n_oversamples=20, n_iter=5, random_state=0)
    values = singular**2 / (len(rows) - 1)
    real = values > values[0] * (max(rows.shape) * EPSILON) ** 2
    return _finish(values, vectors.T, real, scaling, len(rows), "randomized")


def _varying(rows: Array, scaling: Scaling) -> Array:
    return rows if scaling.deviation.all() else rows * (scaling.deviation > 0)


def _rounding(scaling: Scaling, vectors: Array, unit: Array) -> Array:
    """Return the variance that storing the cells as float64 adds along each vector; it matters at large offsets."""
    step = np.divide(EPSILON * scaling.mean.value, unit, out=np.zeros_like(unit), where=scaling.deviation > 0)
    return 4 * step**2 @ vectors**2


def _finish(values: Array, vectors: Array, real: np.ndarray, scaling: Scaling, rows: int, solver: str) -> Spectrum:
    """Return the `Spectrum` of the eigenpairs that are ``real`` and no rounding, padded with zero eigenvalues."""
    length = max(min(rows - 1, int(np.count_nonzero(scaling.deviation))), 1)
    rank = min(int(np.cumprod(real).sum()), length)
    eigenvalues = np.zeros(rank if solver == "randomized" else length)
    eigenvalues[:rank] = values[:rank]
    loadings = _varying(vectors[:, :rank].T, scaling).T
    loadings = loadings if loadings.flags.f_contiguous else np.ascontiguousarray(loadings)
    return Spectrum(eigenvalues, loadings, float((scaling.spread**2).sum()), rows, solver)
