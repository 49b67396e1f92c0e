"""The library: the flow's mathematics as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from attrs import evolve
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from eigenline.core import AnyArray, Array, Indices, rules
from eigenline.core.orientation import anchoring_signs
from eigenline.core.rules.evidence import Evidence
from eigenline.core.validation import folds
from eigenline.core.validation.target import Target, looks_like_classes
from eigenline.pipeline.choice import Choice, by_rule, by_target, evidence_of
from eigenline.pipeline.decomposition import AllRows, decompose_table
from eigenline.pipeline.prediction import Problem, Question, contest_of, pose
from eigenline.pipeline.scanning import Scanner
from eigenline.prepare.columns import Columns
from eigenline.prepare.preparation import Preparation
from eigenline.prepare.stats import Labelled, TableStats
from eigenline.sources.block import Block
from eigenline.sources.findings import Findings
from eigenline.sources.visiting import Visitor

_NOT_FINITE = "X contains infinity or a value too large to square."
_AS_NUMBERS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": False}  # the moments reveal an infinity


def choose_k(X: Any, rule: str | float = "auto", standardize: bool = True) -> int:
    """The number of components in ``X`` (rows by columns) by a named rule or a share of the variance.

    The answer is 0 when the columns share no structure. A rule that cannot apply raises ``ValueError``.
    """
    request = rules.parse_request(rule)
    table = _as_block(check_array(X, ensure_min_samples=2, **_AS_NUMBERS))
    evidence = _examine(table, standardize, "model", request)[2]
    return rules.insist(request, rules.answer(request, evidence))


class AutoPCA(TransformerMixin, BaseEstimator):
    """PCA that standardizes, fills missing cells from the rest of their row, and chooses its own number of components.

    Parameters
    ----------
    n_components : "auto", another rule's name, a share of the variance, or a number
        With "auto" and a ``y``, the smallest k within one standard error of the best held-out score.
        If a rule finds no structure, every component is kept.
    standardize : bool
        Divide each column by its standard deviation (divisor n-1).
    cv : int, splitter or iterable of splits, optional
        As in ``GridSearchCV``. By default the folds of `eigenline run`, which the order of the rows does not change.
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
    fill : "model" or "mean"
        Where a missing cell's value comes from.
    missing : numbers, optional
        Codes that stand for a missing cell, such as -999.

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
        cv: Any = None,
        scoring: Any = None,
        max_components: int | None = None,
        *,
        whiten: bool = False,
        estimator: Any = None,
        task: str = "auto",
        fill: str = "model",
        missing: Any = None,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.cv = cv
        self.scoring = scoring
        self.max_components = max_components
        self.whiten = whiten
        self.estimator = estimator
        self.task = task
        self.fill = fill
        self.missing = missing

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Fit on all rows. Those whose ``y`` is missing take no part in choosing k; a group stays in one fold."""
        request = rules.parse_request(self.n_components)
        if self.max_components is not None and self.max_components < 1:
            raise ValueError(f"max_components must be at least 1, not {self.max_components}.")
        if self.task not in ("auto", "classification", "regression"):
            raise ValueError(f"task must be 'auto', 'classification' or 'regression', not {self.task!r}.")
        if self.fill not in ("model", "mean"):
            raise ValueError(f"fill must be 'model' or 'mean', not {self.fill!r}.")
        table = self._without_codes(_as_block(validate_data(self, X, ensure_min_samples=2, **_AS_NUMBERS)))
        if by_y := y is not None and request == "auto":
            check_consistent_length(table.values, y, groups)
            table = evolve(table, side=_beside(column_or_1d(np.asarray(y), warn=True), groups))
        stats, self._preparation, evidence = _examine(
            table, self.standardize, self.fill, request, self._is_linear(table)
        )
        spectrum = evidence.spectrum
        if not spectrum.rank:
            raise ValueError("No column of X varies, so it has no components.")
        most = min(spectrum.rank, self.max_components or spectrum.rank)
        for stale in ("cv_scores_", "cv_errors_"):
            self.__dict__.pop(stale, None)
        choice = self._cross_validate(table, stats, evidence, most) if by_y else by_rule(request, evidence)
        k, self.reason_ = choice.k, choice.reason
        if k > most:
            k, self.reason_ = most, f"{most} instead of {k}, since max_components allows no more"
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        loadings = spectrum.loadings[:, :k]
        self.components_ = (loadings * anchoring_signs(loadings, names, np.ones(len(names)))).T
        self.n_components_, self.eigenvalues_ = k, spectrum.eigenvalues
        self.explained_variance_, self.explained_variance_ratio_ = spectrum.eigenvalues[:k], spectrum.shares[:k]
        self.mean_, self.scale_ = evidence.scaling.mean.value, evidence.scaling.scale
        return self

    def transform(self, X: Any) -> Array:
        """The scores of the rows."""
        check_is_fitted(self)
        table = self._without_codes(_as_block(validate_data(self, X, reset=False, **_AS_NUMBERS)))
        with np.errstate(invalid="ignore"):
            features = self._preparation.features(table)
            scores = self._preparation.scaling.project(features, self.components_.T / self._score_units)
            if not np.isfinite(scores.sum()):
                raise ValueError(_NOT_FINITE)
        return scores

    def inverse_transform(self, X: Any) -> Array:
        """The rows that these scores stand for, in original units."""
        check_is_fitted(self)
        return self._preparation.scaling.undo(check_array(X, dtype=np.float64) * self._score_units @ self.components_)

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

    def _without_codes(self, table: Block) -> Block:
        if self.missing is None:
            return table
        return evolve(table, values=np.where(np.isin(table.values, self.missing), np.nan, table.values))

    def _task(self, table: Block) -> str:
        if self.task == "auto" and self.estimator is not None:
            return "classification" if self.estimator == "lda" or is_classifier(self.estimator) else "regression"
        if self.task == "auto":
            numbers = table.side["target"].type == pa.float64() and not looks_like_classes(
                table.side["target"].drop_null().to_numpy()
            )
            return "regression" if numbers else "classification"
        return self.task

    def _is_linear(self, table: Block) -> bool:
        return "target" in table.side and self.cv is None and self._task(table) == "regression"

    def _cross_validate(self, table: Block, stats: TableStats, evidence: Evidence, most: int) -> Choice:
        question = Question("y", self._task(table), self.estimator, self.scoring, most)
        if self.cv is None:
            problem = pose(stats, self._preparation, question)
        else:
            known = np.flatnonzero(table.side["target"].is_valid())
            rows = table if len(known) == len(table) else table.take(known)
            y, groups = rows.beside("target"), rows.beside("group") if "group" in rows.side else None
            target = Target.of_classes(y) if question.task == "classification" else Target(y.astype(np.float64))
            plan = self._plan(target, known, len(table), groups)
            problem = Problem(
                question, *contest_of(rows, self._preparation, plan, target, question), [], Labelled(rows, len(rows))
            )
        curve = problem.study(most, nested=False)[0].estimate("curve", problem.metric)
        self.cv_scores_, self.cv_errors_ = curve.mean, curve.error
        return by_target(curve.smallest_good_enough() + 1, problem.metric, evidence)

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


def _as_block(values: Array) -> Block:
    return Block(values, np.arange(len(values)))


def _beside(y: AnyArray, groups: Any) -> dict[str, pa.Array]:
    """The target as numbers or as text, and the groups as text, as a file's are read."""
    target = pa.array(y, from_pandas=True)
    is_text = pa.types.is_string(target.type) or pa.types.is_large_string(target.type)
    target = target.cast(pa.string() if is_text else pa.float64(), safe=False)
    if len(target) - target.null_count < folds.LEAST_FOLDS or len(target.drop_null().unique()) < 2:
        raise ValueError("y needs at least three values, and more than one class or number.")
    if not is_text and np.isinf(target.drop_null().to_numpy()).any():
        raise ValueError("y contains infinity.")
    return {"target": target} | ({} if groups is None else {"group": pa.array(np.asarray(groups).astype(str))})


def _examine(
    table: Block, standardize: bool, fill: str, request: rules.Request, linear_target: bool = False
) -> tuple[TableStats, Preparation, Evidence]:
    """The pipeline's first steps. Constant columns stay, with no weight, so that every shape follows ``X``."""
    rows, columns = table.values.shape
    names, everything = [f"x{number}" for number in range(columns)], AllRows(table, Visitor())
    with np.errstate(invalid="ignore", over="ignore"):
        stats = Scanner(columns, rows, True, linear_target).scan(table.blocks(), Findings()).stats(names)
        if not np.isfinite(stats.digest.variance).all():
            raise ValueError(_NOT_FINITE)
    preparation, features = Preparation.fit(Columns(names, names), stats, standardize, fill, everything.digest)
    spectrum = decompose_table(preparation, features, request, everything)
    return stats, preparation, evidence_of(preparation, features, spectrum)
