"""The correlations that the rules test: one column for each dimension in which the table is free to vary."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices
from eigenline.core.moments import Digest, Moments
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import Spectrum, correlation_of


@frozen(eq=False)
class Correlations:
    """A correlation matrix, or for a wide table a root of it: rows whose scatter it is."""

    matrix: Array
    is_root: bool
    rows: int
    draw: Callable[[], Array]  # makes the sample, which only some rules need
    solved: tuple[Array, Array] | None = None  # the eigenvalues and eigenvectors, if somebody has them already

    @classmethod
    def of(cls, source: Digest, sample: Array, rows: int, spectrum: Spectrum | None = None) -> "Correlations":
        """Return the correlations of the source's columns that vary.

        ``spectrum`` is that of the standardized source.
        """
        scaling = Scaling.fit(source)
        varying = slice(None) if scaling.deviation.all() else np.flatnonzero(scaling.deviation)
        solved = None
        if spectrum and not spectrum.partial and spectrum.loadings.shape[1] == spectrum.rank:
            solved = spectrum.eigenvalues[: spectrum.rank], spectrum.loadings[varying]
        if isinstance(source, Moments):
            matrix = correlation_of(source, scaling)[varying][:, varying]
        else:
            matrix = scaling.apply(source.values)[:, varying]
            matrix /= np.sqrt(source.count - 1)
        return cls(matrix, not isinstance(source, Moments), rows, lambda: scaling.apply(sample)[:, varying], solved)

    @property
    def columns(self) -> int:
        """Return the number of columns that are correlated."""
        return self.matrix.shape[1]

    @cached_property
    def sample(self) -> Array:
        """Return some or all of the rows, standardized."""
        return self.draw()

    @cached_property
    def eigen(self) -> tuple[Array, Array]:
        """Return the eigenvalues that are not zero, in falling order, and their eigenvectors as columns."""
        if self.solved:
            return self.solved
        values, vectors = falling_eigh(self.matrix @ self.matrix.T if self.is_root else self.matrix)
        real = values > 1e-12 * values[0]
        values, vectors = values[real], vectors[:, real]
        return values, ((vectors / np.sqrt(values)).T @ self.matrix).T if self.is_root else vectors

    @cached_property
    def eigenvalues(self) -> Array:
        """Return one eigenvalue for each column, in falling order and padded with zeros."""
        return np.pad(self.eigen[0], (0, self.columns - len(self.eigen[0])))

    def between(self, these: Indices, those: Indices | slice = slice(None)) -> Array:
        """Return the block of the correlation matrix for ``these`` columns by ``those``."""
        return self.matrix[:, these].T @ self.matrix[:, those] if self.is_root else self.matrix[these][:, those]

    def recoded(self, recode: Callable[[Array], Array]) -> "Correlations":
        """Return the correlations of the table whose rows are ``recode(rows)``, a linear map."""
        matrix = recode(self.matrix) if self.is_root else recode(recode(self.matrix).T)
        return Correlations(matrix, self.is_root, self.rows, lambda: recode(self.draw()))

    def damped(self, observed: Array) -> "Correlations":
        """Return the correlations as if filled cells held noise, so that chance ones are as large in every column.

        A column that was seen in few rows has correlations as uncertain as that few rows give. Scaling them all by
        one factor for each column keeps the number of factors.
        """
        if self.is_root or observed.min() > 0.99:
            return self
        factor = np.sqrt(np.minimum(observed / np.sqrt(observed.mean()), 1))  # `rows` allows for the mean share
        matrix = self.matrix * np.outer(factor, factor)
        np.fill_diagonal(matrix, 1)
        return Correlations(matrix, False, self.rows, self.draw)

    def select(self, columns: Indices) -> "Correlations":
        """Return the correlations among the given columns."""
        return self if len(columns) == self.columns else self.recoded(lambda rows: rows[:, columns])


def falling_eigh(square: Array) -> tuple[Array, Array]:
    """Return a symmetric matrix's eigenvalues, largest first, and their eigenvectors as columns."""
    values, vectors = np.linalg.eigh(square)
    return values[::-1], vectors[:, ::-1]


def own_noise(values: Array, vectors: Array, centring: float = 0.0) -> Array:
    """Return, for each row of ``vectors``, the variance that a ridge regression on the others leaves, up to a factor.

    It needs no number of factors, and serves the rows of a table as well as its columns.
    """
    leverage = np.einsum("ij,ij,j->i", vectors, vectors, values / (values + 0.2 * np.median(values)))
    return leverage / np.maximum(1 - centring - leverage, 1e-12)
