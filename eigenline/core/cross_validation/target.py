"""The thing to predict, and the scores of predicting it, by scikit-learn's names and signs: higher is better."""

from functools import cached_property

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array, Indices, Mask

Scores = dict[str, Array]  # metric to one value for each model tried

CLASS_METRICS = ("neg_log_loss", "accuracy", "balanced_accuracy")
NUMBER_METRICS = ("neg_root_mean_squared_error", "r2", "neg_mean_squared_error")
AUC = "roc_auc"
LEAST_LOG_PROBABILITY = np.log(np.finfo(float).eps)
_MOST_NUMBERED_CLASSES = 20


def looks_like_classes(numbers: Array) -> bool:
    """Return whether a target is two values, or a few whole numbers that repeat and do not thin out as counts do."""
    if len(np.unique(numbers[:2000])) > _MOST_NUMBERED_CLASSES:
        return False
    distinct, rows = np.unique(numbers, return_counts=True)
    if len(distinct) <= 2:
        return True
    few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(numbers) / 5)
    even_share = len(numbers) / len(distinct)
    thins_out = len(distinct) > 3 and rows[-1] < even_share / 4 and rows[-2:].sum() < even_share * 0.75
    return bool((distinct == np.round(distinct)).all() and few and not thins_out)


@frozen(eq=False)
class Target:
    """Numbers, or class codes from 0 with the labels that they stand for."""

    values: AnyArray
    labels: AnyArray | None = None
    weights: Array | None = None  # of the rows, all above 0

    @classmethod
    def of_classes(cls, labels: AnyArray) -> "Target":
        """Return the target for these class labels, which are coded in sorted order."""
        distinct, codes = np.unique(labels, return_inverse=True)
        return cls(codes, distinct)

    @property
    def classes(self) -> int:
        """Return the number of classes, or 0 for a numeric target."""
        return 0 if self.labels is None else len(self.labels)

    @property
    def metrics(self) -> tuple[str, ...]:
        """Return the metric that chooses k, the one shown beside it, and a third that needs no estimator."""
        return CLASS_METRICS if self.classes else NUMBER_METRICS

    def take(self, rows: Indices) -> "Target":
        """Return the target of these rows, with the same classes."""
        return Target(self.values[rows], self.labels, None if self.weights is None else self.weights[rows])

    def as_matrix(self) -> Array:
        """Return the numbers as one column, or a 0/1 column for each class."""
        return np.eye(self.classes)[self.values] if self.classes else self.values[:, None]

    def mean(self, values: AnyArray) -> AnyArray:
        """Return the weighted mean over the rows of ``values``, which has a row for each of the target's."""
        return values.mean(0) if self.weights is None else self.weights @ values / self.weights.sum()

    def score_numbers(self, predicted: Array) -> Scores:
        """Return the scores of each column of predictions."""
        spread = self.mean((self.values - self.mean(self.values)) ** 2)
        return number_scores(self.mean((predicted - self.values[:, None]) ** 2), float(spread), 1)

    def score_classes(self, predicted: Array, with_auc: bool = False) -> dict[str, float]:
        """Return the scores of predicted log-probabilities (classes by rows), by metric."""
        of_truth = predicted.ravel()[self._own_cells]
        hits = (predicted[1] > predicted[0] if self.classes == 2 else predicted.argmax(0)) == self.values
        sizes = self._sizes
        recalled = np.bincount(self.values, hits if self.weights is None else hits * self.weights)
        found = (
            self.mean(np.maximum(of_truth, LEAST_LOG_PROBABILITY)),
            recalled.sum() / sizes.sum(),
            (recalled[sizes > 0] / sizes[sizes > 0]).mean(),
        )
        auc = {AUC: area_under_roc(predicted[1] - predicted[0], self.values == 1, self.weights)} if with_auc else {}
        return dict(zip(CLASS_METRICS, map(float, found), strict=True)) | auc

    @cached_property
    def _own_cells(self) -> Indices:
        return self.values * len(self.values) + np.arange(len(self.values))

    @cached_property
    def _sizes(self) -> AnyArray:
        return np.bincount(self.values, self.weights)


def area_under_roc(margins: Array, positive: Mask, weights: Array | None = None) -> float:
    """Return the chance that a positive row has a larger margin than a negative one, with a tie as half.

    NaN with one class.
    """
    if positive.all() or not positive.any():
        return np.nan
    order = np.argsort(margins[~positive])
    negatives, weights = margins[~positive][order], np.ones(len(margins)) if weights is None else weights
    below = np.append(0, np.cumsum(weights[~positive][order]))
    beaten = sum(below[np.searchsorted(negatives, margins[positive], side)] for side in ("left", "right")) / 2
    return float(np.average(beaten, weights=weights[positive]) / below[-1])


def number_scores(squared_error: Array, spread: float, rows: float) -> Scores:
    """Return RMSE, R² and MSE from sums of squared errors. ``spread`` is the true values' centred sum of squares."""
    error = np.maximum(squared_error, 0)
    r2 = 1 - error / spread if spread > 0 else np.zeros_like(error)
    return dict(zip(NUMBER_METRICS, (-np.sqrt(error / rows), r2, -error / rows), strict=True))


def stack(models: list[dict[str, float]]) -> Scores:
    """Return the scores of several models as one array for each metric."""
    return {metric: np.array([scores[metric] for scores in models]) for metric in models[0]}
