"""Composite indices: weighted means level by level, and whether a group of indicators holds together."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve, frozen

from eigenline.core import Array, Indices

WEIGHT_NOISE = 0.25  # how far, as a share of itself, a weight is moved to see what that does to a rank


@frozen(eq=False)
class Level:
    """One step up: the group that each member belongs to, and its weight there."""

    groups: Indices
    weights: Array

    @property
    def matrix(self) -> Array:
        """Return each member's weight in each group (members by groups), with 0 outside its own."""
        return np.eye(self.groups.max() + 1)[self.groups] * self.weights[:, None]

    def means(self, values: Array) -> Array:
        """Return each row's weighted mean in each group (rows by groups).

        A gap is skipped and the other weights are rescaled; a group of gaps is a gap.
        """
        present, matrix = ~np.isnan(values), self.matrix
        with np.errstate(invalid="ignore"):
            return (np.where(present, values, 0) @ matrix) / (present @ matrix)

    def jittered(self, rng: np.random.Generator) -> "Level":
        """Return the level with each weight moved at random by up to `WEIGHT_NOISE` of itself."""
        return evolve(self, weights=self.weights * rng.uniform(1 - WEIGHT_NOISE, 1 + WEIGHT_NOISE, len(self.weights)))


def aggregate(values: Array, levels: Sequence[Level]) -> list[Array]:
    """Return the scores (rows by groups) at each level, from the lowest up. The last has one column, the index."""
    scores = [values]
    for level in levels:
        scores.append(level.means(scores[-1]))
    return scores[1:]


def effective_weights(values: Array, levels: Sequence[Level]) -> Array:
    """Return each indicator's weight in each row's index, once that row's gaps are skipped (rows by indicators)."""
    below, weights = [values, *aggregate(values, levels)[:-1]], np.ones((len(values), 1))
    for level, members in zip(levels[::-1], below[::-1], strict=True):
        present = ~np.isnan(members)
        totals = present @ level.matrix
        weights = (weights / np.where(totals > 0, totals, 1))[:, level.groups] * present * level.weights
    return weights


def cronbach_alpha(covariance: Array) -> float:
    """Return Cronbach's alpha for items with this covariance; NaN for a single item or a constant sum."""
    items, total = len(covariance), covariance.sum()
    return float(items / (items - 1) * (1 - np.trace(covariance) / total)) if items > 1 and total > 0 else np.nan


@frozen(eq=False)
class Consistency:
    """Whether some items measure one thing. The arrays have a number for each item."""

    alpha: float
    standardized_alpha: float
    eigenvalues: Array  # of the correlation matrix
    loadings: Array  # the correlation with the first component, which points the way that most items do
    rest_correlations: Array  # with the sum of the other items
    alpha_if_dropped: Array
    standardized_alpha_if_dropped: Array


def consistency(covariance: Array) -> Consistency:
    """Return how well some items measure one thing.

    ``covariance`` is of items that vary, each turned so that more is better.
    """
    variances = np.diag(covariance)
    correlation = covariance / np.sqrt(np.outer(variances, variances))
    eigenvalues, vectors = np.linalg.eigh(correlation)
    loadings = vectors[:, -1] * np.sqrt(eigenvalues[-1])
    lean = np.sign(loadings.sum().round(9)) or np.sign(loadings[0])
    with_rest = covariance.sum(0) - variances
    with np.errstate(invalid="ignore", divide="ignore"):
        rest_correlations = with_rest / np.sqrt(variances * (covariance.sum() - 2 * with_rest - variances))
    others = [np.ix_(keep, keep) for keep in ~np.eye(len(covariance), dtype=bool)]
    return Consistency(
        cronbach_alpha(covariance),
        cronbach_alpha(correlation),
        eigenvalues[::-1],
        loadings * lean,
        rest_correlations,
        np.array([cronbach_alpha(covariance[keep]) for keep in others]),
        np.array([cronbach_alpha(correlation[keep]) for keep in others]),
    )
