"""The library: the flow's mathematics as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from eigenline.core import AnyArray, Array, Indices, rules
from eigenline.core.moments import Digest, digest
from eigenline.core.orientation import anchoring_signs
from eigenline.core.rules.evidence import Evidence
from eigenline.core.sampling import sample_capacity, sample_positions
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import Spectrum, decompose, from_root, needs_rows, triangular_root
from eigenline.core.validation import folds
from eigenline.core.validation.components import Scope, study_components
from eigenline.core.validation.learners import select_learner
from eigenline.core.validation.target import Target, looks_like_classes

_AS_NUMBERS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": False}  # the moments reveal an infinity


def choose_k(X: Any, rule: str | float = "auto", standardize: bool = True) -> int:
    """The number of components in ``X`` (rows by columns) by a named rule or a share of the variance.

    The answer is 0 when the columns share no structure. A rule that cannot apply raises ``ValueError``.
    """
    request = rules.parse_request(rule)
    evidence = _examine(check_array(X, ensure_min_samples=2, **_AS_NUMBERS), standardize, request)
    return rules.insist(request, rules.answer(request, evidence))


class AutoPCA(TransformerMixin, BaseEstimator):
    """PCA that standardizes, fills missing cells with the mean, and chooses its own number of components.

    Parameters
    ----------
    n_components : "auto", another rule's name, a share of the variance, or a number
        With "auto" and a ``y``, the smallest k within one standard error of the best held-out score.
        If a rule finds no structure, every component is kept.
    standardize : bool
        Divide each column by its standard deviation (divisor n-1).
    cv : int, splitter or iterable of splits
        As in ``GridSearchCV``.
    scoring : scorer or its name, optional
        By default log loss for classes and RMSE for numbers.
    max_components : int, optional
        The largest k that is tried or kept.
    whiten : bool
        Give each score unit variance.
    estimator : "lda" or a scikit-learn estimator, optional
        The model behind the held-out score. By default logistic or linear regression.
    task : "auto", "classification" or "regression"
        What ``y`` holds. Text, two values, or a few whole numbers that repeat are taken for classes.

    Attributes
    ----------
    n_components_ : int
    reason_ : str
        Why that many.
    eigenvalues_ : the whole spectrum
    components_ : array (n_components_, n_features), unit-length loadings
    explained_variance_, explained_variance_ratio_ : arrays (n_components_,)
    mean_, scale_ : arrays (n_features,)
    cv_scores_, cv_errors_ : arrays, when ``y`` chose k
        The mean held-out score for k = 1, 2, ..., and its standard error.
    """

    def __init__(
        self,
        n_components: str | float = "auto",
        standardize: bool = True,
        cv: Any = 5,
        scoring: Any = None,
        max_components: int | None = None,
        *,
        whiten: bool = False,
        estimator: Any = None,
        task: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.cv = cv
        self.scoring = scoring
        self.max_components = max_components
        self.whiten = whiten
        self.estimator = estimator
        self.task = task

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Fit on all rows. Those whose ``y`` is missing take no part in choosing k; a group stays in one fold."""
        request = rules.parse_request(self.n_components)
        if self.max_components is not None and self.max_components < 1:
            raise ValueError(f"max_components must be at least 1, not {self.max_components}.")
        if self.task not in ("auto", "classification", "regression"):
            raise ValueError(f"task must be 'auto', 'classification' or 'regression', not {self.task!r}.")
        values = validate_data(self, X, ensure_min_samples=2, **_AS_NUMBERS)
        evidence = _examine(values, self.standardize, request)
        spectrum = evidence.spectrum
        if not spectrum.rank:
            raise ValueError("No column of X varies, so it has no components.")
        most = min(spectrum.rank, self.max_components or spectrum.rank)
        for stale in ("cv_scores_", "cv_errors_"):
            self.__dict__.pop(stale, None)
        if y is not None and request == "auto":
            k, self.reason_ = self._cross_validate(values, y, groups, most)
        else:
            found = rules.answer(request, evidence)
            k, self.reason_ = min(rules.insist(request, found) or most, most), found.reason

        names = getattr(self, "feature_names_in_", np.arange(values.shape[1]))
        loadings = spectrum.loadings[:, :k]
        self.components_ = (loadings * anchoring_signs(loadings, names, np.ones(len(names)))).T
        self.n_components_, self.eigenvalues_ = k, spectrum.eigenvalues
        self.explained_variance_, self.explained_variance_ratio_ = spectrum.eigenvalues[:k], spectrum.shares[:k]
        self._scaling = evidence.scaling
        self.mean_, self.scale_ = self._scaling.mean.value, self._scaling.scale
        return self

    def transform(self, X: Any) -> Array:
        """The scores of the rows."""
        check_is_fitted(self)
        values = validate_data(self, X, reset=False, **_AS_NUMBERS)
        with np.errstate(invalid="ignore"):
            scores = self._scaling.project(values, self.components_.T / self._score_units)
            if not np.isfinite(scores.sum()):
                raise ValueError("X contains infinity or a value too large to square.")
        return scores

    def inverse_transform(self, X: Any) -> Array:
        """The rows that these scores stand for, in original units."""
        check_is_fitted(self)
        return self._scaling.undo(check_array(X, dtype=np.float64) * self._score_units @ self.components_)

    def get_feature_names_out(self, input_features: Any = None) -> AnyArray:
        """``PC1``, ``PC2``, ..."""
        check_is_fitted(self)
        _check_feature_names_in(self, input_features)
        return np.array([f"PC{number}" for number in range(1, self.n_components_ + 1)], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _score_units(self) -> Array:
        return np.sqrt(self.explained_variance_) if self.whiten else np.ones(self.n_components_)

    def _cross_validate(self, values: Array, y: Any, groups: Any, most: int) -> tuple[int, str]:
        check_consistent_length(values, y, groups)
        known, target = self._read_target(column_or_1d(np.asarray(y), warn=True))
        plan = self._plan(target, known, len(values), None if groups is None else np.asarray(groups)[known])
        learner, metric = select_learner(target, self.estimator, self.scoring)
        labelled = values if len(known) == len(values) else values[known]
        study = study_components(labelled, target, plan, learner, Scope(self.standardize, most, baselines=False))
        curve = study.estimate("curve", metric)
        self.cv_scores_, self.cv_errors_ = curve.mean, curve.error
        return curve.smallest_good_enough() + 1, f"the smallest k within one standard error of the best {metric}"

    def _read_target(self, y: AnyArray) -> tuple[Indices, Target]:
        import pandas as pd

        known = np.flatnonzero(pd.notna(y))
        present = y[known] if y.dtype != object else np.array(y[known].tolist())
        if len(present) < folds.LEAST_FOLDS or (present == present[0]).all():
            raise ValueError("y needs at least three values, and more than one class or number.")
        task = self.task
        if task == "auto" and self.estimator is not None:
            task = "classification" if self.estimator == "lda" or is_classifier(self.estimator) else "regression"
        if task == "auto":
            task = "classification" if present.dtype.kind not in "fiu" or looks_like_classes(present) else "regression"
        if task == "classification":
            return known, Target.of_classes(present)
        return known, Target(check_array(present, ensure_2d=False, dtype=np.float64, input_name="y"))

    def _plan(self, target: Target, known: Indices, rows: int, groups: AnyArray | None) -> folds.Plan:
        classes = target.values if target.classes else None
        cv = self.cv
        if isinstance(cv, int):
            if groups is not None:
                return folds.grouped(np.unique(groups, return_inverse=True)[1], classes, cv).without_inner()
            cv = min(cv, len(known) if classes is None else max(int(np.bincount(classes).max()), 2))
        splitter = check_cv(cv, classes, classifier=classes is not None)
        pairs = splitter.split(np.empty((len(known), 0)), target.values, groups)
        if len(known) < rows and not (isinstance(cv, int) or hasattr(cv, "split")):
            pairs = ([np.flatnonzero(np.isin(known, side)) for side in pair] for pair in pairs)  # given for all rows
        return folds.from_indices(pairs, len(known))


def _examine(values: Array, standardize: bool, request: rules.Request) -> Evidence:
    summary = digest(values)
    with np.errstate(invalid="ignore", over="ignore"):
        if not np.isfinite(summary.variance).all():
            raise ValueError("X contains infinity or a value too large to square.")
    scaling = Scaling.fit(summary, standardize)
    spectrum = _decompose(values, summary, scaling, request)
    sample = values[sample_positions(len(values), sample_capacity(values.shape[1]))] if request == "auto" else values
    return Evidence(summary, scaling, spectrum, sample)


def _decompose(values: Array, summary: Digest, scaling: Scaling, request: rules.Request) -> Spectrum:
    spectrum = decompose(summary, scaling, request if isinstance(request, int) else None)
    if not needs_rows(spectrum, request):
        return spectrum
    step = max(4 * values.shape[1], 10_000)
    blocks = (scaling.apply(values[start : start + step]) for start in range(0, len(values), step))
    return from_root(triangular_root(blocks), scaling, len(values))
