"""How well some rows were predicted, as sums that merge exactly from block to block."""

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array
from eigenline.core.cross_validation.predictors import Predicted
from eigenline.core.cross_validation.target import (
    LEAST_LOG_PROBABILITY,
    NUMBER_METRICS,
    Target,
    area_under_roc,
    number_scores,
)
from eigenline.core.moments import Moments, merge, moments_of


@frozen(eq=False)
class Residuals:
    """The moments of the observed numbers and of the errors."""

    rows: int
    moments: Moments

    def __add__(self, other: "Residuals") -> "Residuals":
        merged = merge([self.moments, other.moments])
        assert isinstance(merged, Moments)
        return Residuals(self.rows + other.rows, merged)

    def scores(self) -> dict[str, float]:
        """Return the negated RMSE and, if the observed numbers vary, R², by scikit-learn's names."""
        scatter, weight = self.moments.scatter, self.moments.count
        found = number_scores(scatter[1, 1] + weight * self.moments.mean.value[1] ** 2, scatter[0, 0], weight)
        return {name: float(found[name]) for name in NUMBER_METRICS[: 2 if scatter[0, 0] > 0 else 1]}  # R² needs spread


@frozen(eq=False)
class Confusion:
    """Observed classes by predicted ones. The last row is for classes that the learner does not have."""

    counts: AnyArray
    weighted: Array
    log_likelihood: float | None
    ranked: list[tuple[AnyArray, AnyArray, Array | None]]  # of two classes, for AUC: margin, class and weight

    @property
    def rows(self) -> int:
        """Return the number of rows counted, unweighted."""
        return int(self.counts.sum())

    def __add__(self, other: "Confusion") -> "Confusion":
        both = None if self.log_likelihood is None else self.log_likelihood + (other.log_likelihood or 0)
        return Confusion(self.counts + other.counts, self.weighted + other.weighted, both, self.ranked + other.ranked)

    def scores(self) -> dict[str, float]:
        """Return accuracy, balanced accuracy and, where they are defined, negated log loss and AUC.

        An unknown class counts as a miss, and has no part in log loss or AUC.
        """
        hits, sizes = np.diag(self.weighted), self.weighted.sum(1)
        found = {"accuracy": hits.sum() / sizes.sum()}
        found["balanced_accuracy"] = (np.append(hits, 0)[sizes > 0] / sizes[sizes > 0]).mean()
        if self.log_likelihood is not None and sizes[:-1].any():
            found["neg_log_loss"] = self.log_likelihood / sizes[:-1].sum()
        if self.ranked and sizes[:2].all():
            margins, second, weights = zip(*self.ranked, strict=True)
            weighed = None if weights[0] is None else np.concatenate(weights)
            found["auc"] = area_under_roc(np.concatenate(margins), np.concatenate(second), weighed)
        return {name: float(score) for name, score in found.items()}


Performance = Residuals | Confusion


def performance(truth: Target, predicted: Predicted) -> Performance:
    """Return the sums that say how well these rows were predicted.

    In ``truth``, the code one past the last stands for a class that the learner does not have.
    """
    observed, classes, weights = truth.values, truth.classes, truth.weights
    if not classes:
        return Residuals(len(observed), moments_of(np.column_stack([observed, predicted.values - observed]), weights))
    cells, size = observed * classes + predicted.values, (classes + 1) * classes
    counts, weighted = (np.bincount(cells, by, size).reshape(-1, classes) for by in (None, weights))
    if (logs := predicted.log_probabilities) is None:
        return Confusion(counts, weighted.astype(float), None, [])
    known = truth.take(rows := np.flatnonzero(observed < classes))
    of_truth = np.maximum(logs[known.values, rows], LEAST_LOG_PROBABILITY)
    ranked = [((logs[1] - logs[0])[rows], known.values == 1, known.weights)] if classes == 2 else []
    total = of_truth.sum() if known.weights is None else of_truth @ known.weights
    return Confusion(counts, weighted.astype(float), float(total), ranked)
