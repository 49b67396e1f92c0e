"""Models that predict a target from the first k columns of a table, for many k at once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eigenline.core import Array
from eigenline.core.cross_validation.logistic import fit_path, log_probabilities
from eigenline.core.cross_validation.predictors import Coefficients, Fitted, TrainingRows, fit_estimator
from eigenline.core.cross_validation.target import AUC, Scores, Target, stack
from eigenline.errors import InputError

Labelled = tuple[Array, Target]
_LOGITS_AT_ONCE = 1_000_000


class Learner(ABC):
    """A kind of model that can be scored on the first k columns for many k, and fitted on all of them."""

    name: str
    ignores_rotation = True  # whether all the components predict exactly as all the columns do

    @abstractmethod
    def scores(self, train: Labelled, tests: Sequence[Labelled], sizes: Sequence[int]) -> list[Scores]:
        """Return, for each test set, the scores of a model fitted on each number of leading columns (0 is a guess)."""

    @abstractmethod
    def fit(self, features: Array, target: Target) -> Fitted:
        """Return the model fitted on all these columns."""


class Linear(Learner):
    """Least-squares regression. One Cholesky factor gives the fit for every k."""

    name = "linear regression"

    def scores(self, train: Labelled, tests: Sequence[Labelled], sizes: Sequence[int]) -> list[Scores]:
        """Return each test set's scores at each size, from the training rows' sums of products."""
        centre, level, scatter, products = self._sums(*train)
        weights = _least_squares(scatter, products, sizes)
        return [truth.score_numbers(level + (rows - centre) @ weights) for rows, truth in tests]

    def fit(self, features: Array, target: Target) -> Coefficients:
        """Return the least-squares coefficients, with an intercept."""
        return self.from_sums(*self._sums(features, target))

    @staticmethod
    def from_sums(centre: Array, level: Array, scatter: Array, products: Array) -> Coefficients:
        """Return the coefficients from the means of the columns and target, and their centred sums of products."""
        weights = _least_squares(scatter, products, [len(centre)])
        return Coefficients(np.vstack([level - centre @ weights, weights]))

    @staticmethod
    def _sums(features: Array, target: Target) -> tuple[Array, Array, Array, Array]:
        centre, level = target.mean(features), target.mean(target.values)
        centred = features - centre
        weighted = centred if target.weights is None else centred * target.weights[:, None]
        return centre, level, weighted.T @ centred, (target.values - level) @ weighted


def _least_squares(scatter: Array, products: Array, sizes: Sequence[int]) -> Array:
    """Return a column of coefficients for each number of leading features."""
    whitening = prefix_whitening(scatter)
    return whitening @ ((products @ whitening)[:, None] * (np.arange(len(scatter))[:, None] < np.array(sizes)))


class _Classifier(Learner):
    def __init__(self, with_auc: bool = False) -> None:
        self.with_auc = with_auc

    @abstractmethod
    def weights(self, features: Array, target: Target, sizes: Sequence[int]) -> Iterator[Array]:
        """Yield, for each size, the intercepts and weights of the logits. Every class has rows."""

    def scores(self, train: Labelled, tests: Sequence[Labelled], sizes: Sequence[int]) -> list[Scores]:
        path = list(self._path(*train, sizes))
        return [stack(list(self._along(path, *test))) for test in tests]

    def _along(self, path: list[Array], rows: Array, truth: Target) -> Iterator[dict[str, float]]:
        """Yield the test rows' scores at each size. Several sizes share one product, which reads the rows once."""
        step = max(_LOGITS_AT_ONCE // max(len(rows) * truth.classes, 1), 1)
        for start in range(0, len(path), step):
            some = path[start : start + step]
            weights = np.zeros((len(some), some[0].shape[1], width := len(some[-1])))
            for padded, coefficients in zip(weights, some, strict=True):
                padded[:, : len(coefficients)] = coefficients.T
            flat = weights.reshape(-1, width)
            for logits in np.split(flat[:, 1:] @ rows[:, : width - 1].T + flat[:, :1], len(some)):
                yield truth.score_classes(log_probabilities(logits), self.with_auc)

    def fit(self, features: Array, target: Target) -> Coefficients:
        return Coefficients(next(self._path(features, target, [features.shape[1]])), target.classes)

    def _path(self, features: Array, target: Target, sizes: Sequence[int]) -> Iterator[Array]:
        present = np.bincount(target.values, minlength=target.classes) > 0
        if present.all():
            yield from self.weights(features, target, sizes)
            return
        seen = np.flatnonzero(present)
        among_seen = Target(np.searchsorted(seen, target.values), seen, target.weights)
        for weights in (
            self.weights(features, among_seen, sizes) if len(seen) > 1 else (np.zeros((k + 1, 1)) for k in sizes)
        ):
            logits = np.pad(weights, ((0, 0), (len(seen) - weights.shape[1], 0)))
            # A class that training never saw is a very rare case of the commonest: half a row's worth.
            whole = np.repeat(logits[:, [np.bincount(among_seen.values).argmax()]], target.classes, 1)
            whole[0] += np.log(0.5 / len(features))
            whole[:, seen] = logits
            yield whole


class Logistic(_Classifier):
    """Logistic regression with scikit-learn's default penalty, fitted for every k along one path."""

    name = "logistic regression"

    def weights(self, features: Array, target: Target, sizes: Sequence[int]) -> Iterator[Array]:
        """Yield the weights for each size, each fit starting from the one before."""
        return fit_path(features, target.values, target.classes, sizes, target.weights)


class Discriminant(_Classifier):
    """Linear discriminant analysis, which needs only each class's count and mean and the pooled scatter."""

    name = "linear discriminant analysis"

    def weights(self, features: Array, target: Target, sizes: Sequence[int]) -> Iterator[Array]:
        """Yield the weights for each size, all from one whitening of the pooled scatter."""
        weights = np.ones(len(features)) if target.weights is None else target.weights
        counts = np.bincount(target.values, weights)
        means = (target.values == np.arange(target.classes)[:, None]) * weights @ features / counts[:, None]
        within = (features - means[target.values]) * np.sqrt(weights / counts.sum())[:, None]
        whitening = prefix_whitening(within.T @ within)
        centres = means @ whitening
        for size in sizes:
            intercepts = np.log(counts / counts.sum()) - (centres[:, :size] ** 2).sum(1) / 2
            yield np.vstack([intercepts, whitening[:size, :size] @ centres[:, :size].T])


class ScikitLearn(Learner):
    """Any estimator and any scorer, at the price of one fit for each size."""

    ignores_rotation = False

    def __init__(self, estimator: Any, scorers: dict[str, Any]) -> None:
        self.estimator, self.scorers, self.name = estimator, scorers, type(estimator).__name__

    def scores(self, train: Labelled, tests: Sequence[Labelled], sizes: Sequence[int]) -> list[Scores]:
        """Return each test set's scores, from a fresh clone of the estimator for each size."""
        from sklearn.base import clone
        from sklearn.dummy import DummyClassifier, DummyRegressor

        def labels(target: Target) -> np.ndarray:
            return target.values if target.labels is None else target.labels[target.values]

        features, target = train
        dummy = DummyClassifier() if target.classes else DummyRegressor()
        by_test: list[list[dict[str, float]]] = [[] for _ in tests]
        for size in sizes:
            try:
                model = clone(self.estimator if size else dummy)
                fit_estimator(model, features[:, : size or 1], labels(target), target.weights)
                for found, (rows, truth) in zip(by_test, tests, strict=True):
                    given = (model, rows[:, : size or 1], labels(truth))
                    weighted = {} if truth.weights is None else {"sample_weight": truth.weights}
                    found.append({metric: float(score(*given, **weighted)) for metric, score in self.scorers.items()})
            except InputError:
                raise
            except (ValueError, AttributeError, TypeError) as error:
                raise InputError(
                    f"{self.name} could not be fitted and scored by {next(iter(self.scorers))}: {error} "
                    "Choose another model or scorer."
                ) from error
        return [stack(found) for found in by_test]

    def fit(self, features: Array, target: Target) -> TrainingRows:
        """Return the class's name with the rows, to be fitted with its default parameters when first used."""
        return TrainingRows(self.name, np.ascontiguousarray(features), target.values, target.weights, target.classes)


def prefix_whitening(scatter: Array) -> Array:
    """Return an upper triangular W with WᵀSW = I, so that its first k columns whiten the first k features alone."""
    unit = np.sqrt(np.where(np.diag(scatter) > 0, np.diag(scatter), 1.0))
    normalized = scatter / np.outer(unit, unit) + 1e-12 * np.eye(len(scatter))  # a repeated column adds nothing
    return np.triu(np.linalg.inv(np.linalg.cholesky(normalized).T)) / unit[:, None]


def select_learner(target: Target, model: Any = None, scoring: Any = None) -> tuple[Learner, str]:
    """Return the fastest learner for a model (None, ``"lda"`` or an estimator), and the metric to choose k by."""
    lda = isinstance(model, str) and model == "lda"
    if lda and not target.classes:
        raise InputError("The model lda predicts classes, and the target holds numbers. Leave the model out.")
    if (model is None or lda) and scoring in (None, *target.metrics, *([AUC] if target.classes == 2 else [])):
        built_in = (Discriminant if lda else Logistic)(scoring == AUC) if target.classes else Linear()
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
