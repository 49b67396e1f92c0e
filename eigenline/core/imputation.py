"""Filling gaps from the rest of their row, by EM on a regularized covariance."""

import numpy as np
from attrs import frozen

from eigenline.core import Array
from eigenline.core.conditional import FullCovariance
from eigenline.core.sampling import evenly_spaced
from eigenline.core.threads import chunks


@frozen(eq=False)
class Imputer:
    """A normal model of the columns, and the range that each fill keeps to."""

    mean: Array
    deviation: Array
    lowest: Array
    highest: Array
    correlation: Array

    @classmethod
    def fit(cls, sample: Array, lowest: Array, highest: Array, weights: Array | None = None) -> "Imputer":
        """Fit on rows with NaN for gaps. ``lowest`` and ``highest`` are each column's range in the whole table."""
        absent = np.isnan(sample)
        weights = np.ones(len(sample)) if weights is None else weights / weights.mean()
        observed = np.maximum(weights @ ~absent, 1e-300)
        origin = np.where(np.isfinite(lowest), lowest, 0.0)
        rows = np.where(absent, 0.0, sample - origin)
        offset = weights @ rows / observed
        rows = np.where(absent, 0.0, rows - offset)
        deviation = np.sqrt(weights @ rows**2 / observed)
        rows /= np.where(deviation > 0, deviation, np.inf)
        ridge = np.eye(len(origin)) / len(rows)
        correlation = (rows.T * weights) @ rows / len(rows) + ridge
        rows, absent, weights = (evenly_spaced(part, 3000) for part in (rows, absent, weights))
        for _ in range(8 if absent.any() else 0):
            filled = rows.copy()
            unseen = FullCovariance(np.linalg.inv(correlation)).fill(filled, absent, weights)
            correlation = ((filled.T * weights) @ filled + unseen) / weights.sum() + ridge
        return cls(origin + offset, deviation, lowest, highest, correlation)

    def fill(self, values: Array) -> Array:
        """The rows with each gap at its conditional mean, within the range; ``values`` itself if it has no gap."""
        return self.complete(values)[0]

    def complete(self, values: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """The filled rows, and the weighted sum of their conditional covariances, which their scatter lacks."""
        unseen = np.zeros_like(self.correlation)
        if not np.isnan(values.sum()):
            return values, unseen
        weights = np.ones(len(values)) if weights is None else weights
        model, filled = FullCovariance(np.linalg.inv(self.correlation)), values.copy()
        for part in chunks(*values.shape):
            absent = np.isnan(values[part])
            rows = np.where(absent, 0.0, values[part] - self.mean) / np.where(
                self.deviation > 0, self.deviation, np.inf
            )
            unseen = unseen + model.fill(rows, absent, weights[part])
            fills = np.fmin(np.fmax(rows * self.deviation + self.mean, self.lowest), self.highest)
            np.copyto(filled[part], fills, where=absent)
        return filled, unseen * np.outer(self.deviation, self.deviation)
