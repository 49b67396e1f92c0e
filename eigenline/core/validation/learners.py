"""Models that predict a target from the first k columns of a table, for many k at once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eigenline.core import Array
from eigenline.core.validation.logistic import fit_path, log_probabilities
from eigenline.core.validation.target import Scores, Target, stack
from eigenline.errors import InputError

Labelled = tuple[Array, Target]


class Learner(ABC):
    name: str
    ignores_rotation = True  # whether all the components predict exactly as all the columns do

    @abstractmethod
    def scores(self, train: Labelled, tests: Sequence[Labelled], sizes: Sequence[int]) -> list[Scores]:
        """For each test set, the scores of a model fitted on each number of leading columns (0 is the dummy)."""


class Linear(Learner):
    name = "linear regression"

    def scores(self, train: Labelled, tests: Sequence[Labelled], sizes: Sequence[int]) -> list[Scores]:
        features, target = train
        centre, level = features.mean(0), target.values.mean()
        centred = features - centre
        whitening = prefix_whitening(centred.T @ centred)
        weights = (target.values - level) @ centred @ whitening
        results = []
        for rows, truth in tests:
            steps = np.pad((rows - centre) @ whitening * weights, ((0, 0), (1, 0)))
            predictions = level + np.cumsum(steps, axis=1)
            results.append(stack([truth.score(predictions[:, size]) for size in sizes]))
        return results


class _Classifier(Learner):
    @abstractmethod
    def weights(self, features: Array, codes: np.ndarray, classes: int, sizes: Sequence[int]) -> Iterator[Array]:
        """For each size, the intercepts and weights of the logits."""

    def scores(self, train: Labelled, tests: Sequence[Labelled], sizes: Sequence[int]) -> list[Scores]:
        features, target = train
        seen, codes = np.unique(target.values, return_inverse=True)
        path = self.weights(features, codes, len(seen), sizes) if len(seen) > 1 else None
        transposed = [np.ascontiguousarray(rows.T) for rows, _ in tests]
        each: list[list[dict[str, float]]] = [[] for _ in tests]
        for size in sizes:
            weights = next(path) if path else None
            for found, rows, (_, truth) in zip(each, transposed, tests, strict=True):
                # A class that training never saw gets half a row's worth of probability.
                predicted = np.full((target.classes, rows.shape[1]), np.log(0.5 / len(codes)))
                logits = None if weights is None else weights[0][:, None] + weights[1:].T @ rows[:size]
                predicted[seen] = 0 if logits is None else log_probabilities(logits)
                found.append(truth.score(predicted))
        return [stack(found) for found in each]


class Logistic(_Classifier):
    name = "logistic regression"

    def weights(self, features: Array, codes: np.ndarray, classes: int, sizes: Sequence[int]) -> Iterator[Array]:
        return fit_path(features, codes, classes, sizes)


class Discriminant(_Classifier):
    """Linear discriminant analysis, which needs only each class's count and mean and the pooled scatter."""

    name = "linear discriminant analysis"

    def weights(self, features: Array, codes: np.ndarray, classes: int, sizes: Sequence[int]) -> Iterator[Array]:
        counts = np.bincount(codes)
        means = (codes == np.arange(classes)[:, None]) @ features / counts[:, None]
        within = features - means[codes]
        whitening = prefix_whitening(within.T @ within / len(codes))
        centres = means @ whitening
        for size in sizes:
            intercepts = np.log(counts / len(codes)) - (centres[:, :size] ** 2).sum(1) / 2
            yield np.vstack([intercepts, whitening[:size, :size] @ centres[:, :size].T])


class ScikitLearn(Learner):
    """Any estimator and any scorer, at the price of one fit for each size."""

    ignores_rotation = False

    def __init__(self, estimator: Any, scorers: dict[str, Any]) -> None:
        self.estimator, self.scorers, self.name = estimator, scorers, type(estimator).__name__

    def scores(self, train: Labelled, tests: Sequence[Labelled], sizes: Sequence[int]) -> list[Scores]:
        from sklearn.base import clone
        from sklearn.dummy import DummyClassifier, DummyRegressor

        def labels(target: Target) -> np.ndarray:
            return target.values if target.labels is None else target.labels[target.values]

        features, target = train
        dummy = DummyClassifier() if target.classes else DummyRegressor()
        each: list[list[dict[str, float]]] = [[] for _ in tests]
        for size in sizes:
            try:
                model = clone(self.estimator if size else dummy).fit(features[:, : size or 1], labels(target))
                for found, (rows, truth) in zip(each, tests, strict=True):
                    given = (model, rows[:, : size or 1], labels(truth))
                    found.append({metric: float(score(*given)) for metric, score in self.scorers.items()})
            except (ValueError, AttributeError, TypeError) as error:
                raise InputError(
                    f"{self.name} could not be fitted and scored by {next(iter(self.scorers))}: {error} "
                    "Choose another model or scorer."
                ) from error
        return [stack(found) for found in each]


def prefix_whitening(scatter: Array) -> Array:
    """An upper triangular W with WᵀSW = I, so that its first k columns whiten the first k features alone."""
    unit = np.sqrt(np.where(np.diag(scatter) > 0, np.diag(scatter), 1.0))
    normalized = scatter / np.outer(unit, unit) + 1e-12 * np.eye(len(scatter))  # a repeated column adds nothing
    return np.triu(np.linalg.inv(np.linalg.cholesky(normalized).T)) / unit[:, None]


def select_learner(target: Target, model: Any = None, scoring: Any = None) -> tuple[Learner, str]:
    """The fastest learner for a model (None, ``"lda"`` or an estimator) and a scorer, and the metric to choose by."""
    lda = isinstance(model, str) and model == "lda"
    if lda and not target.classes:
        raise InputError("The model lda predicts classes, and the target holds numbers. Leave the model out.")
    if (model is None or lda) and scoring in (None, *target.metrics):
        built_in = Discriminant() if lda else Logistic() if target.classes else Linear()
        return built_in, scoring or target.metrics[0]

    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.metrics import get_scorer, get_scorer_names

    if model is None or lda:
        default = LogisticRegression(max_iter=5000) if target.classes else LinearRegression()
        model = LinearDiscriminantAnalysis() if lda else default
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise InputError(f"{scoring!r} is not a scikit-learn scorer. Try {', '.join(target.metrics)}.")
    chooser, companion = target.metrics[:2]
    if scoring is None:
        scoring = companion if target.classes and not hasattr(model, "predict_proba") else chooser
    metric = scoring if isinstance(scoring, str) else "score"
    return ScikitLearn(model, {metric: get_scorer(scoring), companion: get_scorer(companion)}), metric
