"""A score's weights, refitted to tables whose rows or columns are drawn again with replacement.

Each refit works within the leading components, so it costs a small eigendecomposition and no pass over the table.
"""

import numpy as np

from eigenline.core import Array, Indices
from eigenline.core.sampling import evenly_spaced
from eigenline.core.spectrum import Spectrum

BATCH = 20  # resamples that are refitted together
_RESAMPLED_ROWS, _LEAST_UNITS = 1000, 100


class Resampler:
    """Draws the weights that a score would have had with other rows or columns.

    The score is ``mixture`` of the components. ``sample`` holds scaled rows of the table that they describe. In a
    panel, ``units`` numbers each row's unit from 0: one country's rows are not independent, so they are drawn together.
    """

    def __init__(
        self, spectrum: Spectrum, mixture: Array, sample: Array, standardize: bool, units: Indices | None = None
    ) -> None:
        self._rng, self._standardize = np.random.default_rng(0), standardize
        self._used = np.flatnonzero(mixture)
        self._mixture = mixture[self._used]
        depth = min(spectrum.loadings.shape[1], self._used[-1] + (24 if spectrum.columns <= 500 else 8))
        self._basis, self._roots = spectrum.loadings[:, :depth], np.sqrt(spectrum.eigenvalues[:depth])
        # A sample's resamples vary more than the whole table's would, which ``_shrink`` undoes.
        if units is None:
            sample = evenly_spaced(sample, _RESAMPLED_ROWS)
            self._units, self._shrink = np.arange(len(sample)), np.sqrt(len(sample) / spectrum.rows)
        else:
            every = units.max() + 1
            taken = evenly_spaced(np.arange(every), max(_RESAMPLED_ROWS * every // len(units), _LEAST_UNITS))
            kept = np.isin(units, taken)
            sample, self._units = sample[kept], np.searchsorted(taken, units[kept])
            self._shrink = np.sqrt(len(taken) / every)
        self._scores = sample @ self._basis / self._roots
        self._scores -= self._scores.mean(0)

    def weights(self, by_rows: bool, by_columns: bool) -> Array:
        """Return the weights of the scaled columns in `BATCH` resampled tables (BATCH by columns)."""
        columns, depth = self._basis.shape
        covariances, emphasis = np.eye(depth)[None], np.ones((BATCH, columns))
        if by_rows:
            covariances = self._score_covariances()
            if self._standardize:
                emphasis /= self._column_variances(covariances)
        if by_columns:
            emphasis *= self._draws(columns)
        return self._refit(covariances, emphasis)

    def _draws(self, size: int) -> Array:
        """Return how often each of ``size`` things is drawn in each resample (BATCH by size)."""
        return self._rng.multinomial(size, np.full(size, 1 / size), BATCH).astype(np.float64)

    def _score_covariances(self) -> Array:
        """Return the whitened scores' covariance in each resample of the rows; in the table it is the identity."""
        rows, depth = self._scores.shape
        extra = self._shrink * (self._draws(self._units.max() + 1)[:, self._units] - 1) / max(rows - 1, 1)
        centres = extra @ self._scores
        moved = (self._scores.T * extra[:, None, :]) @ self._scores - centres[:, :, None] * centres[:, None, :]
        return np.eye(depth) + moved

    def _column_variances(self, covariances: Array) -> Array:
        """Return each column's variance in each resample. The floor is for a column that a resample leaves constant."""
        loadings, identity = self._basis * self._roots, np.eye(len(self._roots))
        changes = np.array(
            [np.einsum("ij,ij->i", loadings @ (covariance - identity), loadings) for covariance in covariances]
        )
        return np.maximum(1 + changes, 0.05)

    def _refit(self, covariances: Array, emphasis: Array) -> Array:
        """Return the score's weights from a PCA of each resample, in which a column counts ``emphasis`` times."""
        variances, axes = np.linalg.eigh(covariances)
        root = self._roots[:, None] * axes * np.sqrt(np.maximum(variances, 0))[:, None, :]
        overlap = np.array([(self._basis.T * row) @ self._basis for row in emphasis])
        eigenvalues, vectors = np.linalg.eigh(root.transpose(0, 2, 1) @ overlap @ root)
        lengths = np.sqrt(np.maximum(eigenvalues, 1e-12 * self._roots[0] ** 2))
        components = (root @ vectors / lengths[:, None, :])[:, :, ::-1][:, :, self._used]
        # A refitted component keeps the direction of the one that it stands for.
        signs = np.where((overlap @ components)[:, self._used, range(len(self._used))] < 0, -1.0, 1.0)
        return (components @ (signs * self._mixture)[:, :, None])[:, :, 0] @ self._basis.T * emphasis
