"""The thing to predict, and the scores of predicting it, by scikit-learn's names and signs: higher is better."""

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array, Indices

Scores = dict[str, Array]  # metric to one value for each model tried

CLASS_METRICS = ("neg_log_loss", "accuracy", "balanced_accuracy")
NUMBER_METRICS = ("neg_root_mean_squared_error", "r2", "neg_mean_squared_error")
_MOST_NUMBERED_CLASSES = 20


def looks_like_classes(numbers: Array) -> bool:
    """Two values, or a few whole numbers that each come up several times."""
    if len(np.unique(numbers[:2000])) > _MOST_NUMBERED_CLASSES:
        return False
    distinct = np.unique(numbers)
    whole = bool((distinct == np.round(distinct)).all())
    return len(distinct) <= 2 or (whole and len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(numbers) / 5))


@frozen(eq=False)
class Target:
    """Numbers, or class codes from 0 with the labels that they stand for."""

    values: AnyArray
    labels: AnyArray | None = None

    @classmethod
    def of_classes(cls, labels: AnyArray) -> "Target":
        distinct, codes = np.unique(labels, return_inverse=True)
        return cls(codes, distinct)

    @property
    def classes(self) -> int:
        return 0 if self.labels is None else len(self.labels)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The metric that chooses k, the one shown beside it, and the other that needs no estimator."""
        return CLASS_METRICS if self.classes else NUMBER_METRICS

    def take(self, rows: Indices) -> "Target":
        return Target(self.values[rows], self.labels)

    def as_matrix(self) -> Array:
        """The numbers as one column, or a 0/1 column for each class."""
        return np.eye(self.classes)[self.values] if self.classes else self.values[:, None]

    def score(self, predicted: Array) -> dict[str, float]:
        """Score predicted numbers, or log-probabilities (classes by rows)."""
        rows = len(self.values)
        if not self.classes:
            squares = np.array(((predicted - self.values) ** 2).sum())
            return {
                name: float(value) for name, value in number_scores(squares, self.values.var() * rows, rows).items()
            }
        own = predicted[self.values, np.arange(rows)]
        hits = (predicted[1] > predicted[0] if self.classes == 2 else predicted.argmax(0)) == self.values
        sizes = np.bincount(self.values)
        recalls = np.bincount(self.values, hits)[sizes > 0] / sizes[sizes > 0]
        log_likelihood = np.maximum(own, np.log(np.finfo(float).eps)).mean()
        return dict(zip(CLASS_METRICS, map(float, (log_likelihood, hits.mean(), recalls.mean())), strict=True))


def number_scores(squared_error: Array, spread: float, rows: int) -> Scores:
    """The scores of sums of squared errors, given the sum of squares of the true values about their mean."""
    error = np.maximum(squared_error, 0)
    r2 = 1 - error / spread if spread > 0 else np.zeros_like(error)
    return dict(zip(NUMBER_METRICS, (-np.sqrt(error / rows), r2, -error / rows), strict=True))


def stack(each: list[dict[str, float]]) -> Scores:
    return {metric: np.array([scores[metric] for scores in each]) for metric in each[0]}
