"""The library: the flow's mathematics as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from attrs import evolve
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from eigenline.core import AnyArray, Array, Indices, rules, sparse
from eigenline.core.orientation import anchoring_signs
from eigenline.core.rules import sparse as sparse_rules
from eigenline.core.rules.evidence import Evidence
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import PARTIAL_COMPONENTS, Spectrum
from eigenline.core.validation import folds
from eigenline.core.validation.learners import select_learner
from eigenline.core.validation.sparse import study_sparse
from eigenline.core.validation.study import Study
from eigenline.core.validation.target import Target, looks_like_classes
from eigenline.pipeline.choice import by_rule, evidence_of, reason_by_target
from eigenline.pipeline.decomposition import AllRows, decompose_table
from eigenline.pipeline.prediction import Problem, Question, contest_of, pose
from eigenline.pipeline.scanning import Scanner
from eigenline.prepare.columns import Columns
from eigenline.prepare.preparation import Encoding, Preparation
from eigenline.prepare.stats import Labelled, TableStats
from eigenline.sources.block import Block
from eigenline.sources.codes import without_codes
from eigenline.sources.findings import Findings
from eigenline.sources.visiting import Visitor

_NOT_FINITE = "X contains infinity or a value too large to square."
_NOTHING_VARIES = "No column of X varies, so it has no components."
# The moments reveal an infinity.
_AS_NUMBERS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": False, "accept_sparse": "csr"}
_TRIED_IF_SPARSE = 20, 100  # components: the second only if the best of the first are their last


def choose_k(X: Any, rule: str | float = "auto", standardize: bool = True) -> int:
    """The number of components in ``X`` (rows by columns) by a named rule or a share of the variance.

    The answer is 0 when the columns share no structure. A rule that cannot apply raises ``ValueError``.
    """
    request = rules.parse_request(rule)
    values = check_array(X, ensure_min_samples=2, **_AS_NUMBERS)
    if issparse(values):
        return rules.insist(request, sparse_rules.answer(request, _sparse_rows(_as_sparse(values)), standardize)[0])
    evidence = _examine(_as_block(values), standardize, "model", request)[2]
    return rules.insist(request, rules.answer(request, evidence))


class AutoPCA(TransformerMixin, BaseEstimator):
    """PCA that standardizes, fills missing cells from the rest of their row, and chooses its own number of components.

    A SciPy sparse matrix or array is centred implicitly and never made dense; its missing cells get the mean.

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
        Codes that stand for a missing cell, such as -1. In a dense X, the usual ones such as -999 are also found from
        the values, as in ``run``; an empty list turns that off.

    Attributes
    ----------
    n_components_ : int
    reason_ : str
        Why that many.
    eigenvalues_ : the whole spectrum, or of a very large table its leading part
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
        values = validate_data(self, X, ensure_min_samples=2, **_AS_NUMBERS)
        side = {}
        self._ranges: Array | None = None
        if y is not None and request == "auto":
            check_consistent_length(values, y, groups)
            side = _beside(column_or_1d(np.asarray(y), warn=True), groups)
        for stale in ("cv_scores_", "cv_errors_"):
            self.__dict__.pop(stale, None)
        spectrum, k, self.reason_ = (self._fit_sparse if issparse(values) else self._fit_dense)(values, side, request)
        if k > (most := self.max_components or k):
            k, self.reason_ = most, f"{most} instead of {k}, since max_components allows no more"
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        loadings = spectrum.loadings[:, :k]
        self.components_ = (loadings * anchoring_signs(loadings, names, np.ones(len(names)))).T
        self.n_components_, self.eigenvalues_ = k, spectrum.eigenvalues
        self.explained_variance_, self.explained_variance_ratio_ = spectrum.eigenvalues[:k], spectrum.shares[:k]
        self.mean_, self.scale_ = self._preparation.scaling.mean.value, self._preparation.scaling.scale
        return self

    def transform(self, X: Any) -> Array:
        """The scores of the rows."""
        check_is_fitted(self)
        values = validate_data(self, X, reset=False, **_AS_NUMBERS)
        scaling, weights = self._preparation.scaling, self.components_.T / self._score_units
        with np.errstate(invalid="ignore"):
            if issparse(values):
                scores = sparse.project(_as_sparse(values, self.missing), scaling, weights)
            else:
                scores = scaling.project(
                    self._preparation.features(self._without_codes(values, self._ranges)[0]), weights
                )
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
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _score_units(self) -> Array:
        return np.sqrt(self.explained_variance_) if self.whiten else np.ones(self.n_components_)

    def _without_codes(self, values: Array, known: Array | None = None) -> tuple[Block, Array | None]:
        """The rows with NaN for each code, and the ranges by which codes are told in later rows."""
        if self.missing is not None:
            if not np.size(self.missing):
                return _as_block(values), None
            values = np.where(np.isin(values, self.missing), np.nan, values)
        values, ranges, _ = without_codes(values, known)
        return _as_block(values), ranges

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

    def _fit_dense(self, values: Array, side: dict[str, pa.Array], request: rules.Request) -> tuple[Spectrum, int, str]:
        table, self._ranges = self._without_codes(values)
        table = evolve(table, side=side)
        stats, self._preparation, evidence = _examine(
            table, self.standardize, self.fill, request, self._is_linear(table)
        )
        if not (rank := evidence.spectrum.rank):
            raise ValueError(_NOTHING_VARIES)
        if not side:
            choice = by_rule(request, evidence)
            return evidence.spectrum, choice.k, choice.reason
        most = min(rank, self.max_components or rank)
        question = Question("y", self._task(table), self.estimator, self.scoring, most)
        if self.cv is None:
            problem = pose(stats, self._preparation, question)
        else:
            known, target, plan = self._deal(table)
            rows = table if len(known) == len(table) else table.take(known)
            problem = Problem(
                question, *contest_of(rows, self._preparation, plan, target, question), [], Labelled(rows, len(rows))
            )
        return evidence.spectrum, *self._by_curve(problem.study(most, nested=False)[0], problem.metric)

    def _fit_sparse(self, values: Any, side: dict[str, pa.Array], request: rules.Request) -> tuple[Spectrum, int, str]:
        rows = _sparse_rows(table := _as_sparse(values, self.missing))
        scaling, names = Scaling.fit(rows, self.standardize), [f"x{number}" for number in range(table.shape[1])]
        self._preparation = Preparation(Encoding(Columns(names, names)), None, scaling)
        if not (rank := min(int(np.count_nonzero(scaling.deviation)), rows.count - 1)):
            raise ValueError(_NOTHING_VARIES)
        spectrum = None
        if side:
            # Dealt in the order of a fingerprint, the default folds do not depend on the order of the rows.
            prints = sparse.project(table, scaling, np.random.default_rng(0).random((len(names), 1)))
            known, target, plan = self._deal(Block(prints, np.arange(rows.count), side=side))
            learner, metric = select_learner(target, self.estimator, self.scoring)
            quick = len(names) <= sparse.QUICK_SIDE
            for tried in [self.max_components] if self.max_components else _TRIED_IF_SPARSE[quick:]:
                study = study_sparse(table[known], target, plan, learner, self.standardize, min(rank, tried))
                k, reason = self._by_curve(study, metric)
                if k <= 0.75 * tried:
                    break
        else:
            found, spectrum = sparse_rules.answer(request, rows, self.standardize)
            k, reason = rules.insist(request, found), found.reason
            if not k:
                k = spectrum.rank if spectrum.solver == "covariance" else min(spectrum.rank, PARTIAL_COMPONENTS)
                reason = "no shared structure was found, so every component that was computed is kept"
        kept = min(k, self.max_components or k)
        if not spectrum or not (spectrum.solver == "covariance" or isinstance(request, int)):
            spectrum = sparse.decompose_sparse(rows, scaling, kept)
        return spectrum, k if kept <= spectrum.rank else spectrum.rank, reason

    def _by_curve(self, study: Study, metric: str) -> tuple[int, str]:
        curve = study.estimate("curve", metric)
        self.cv_scores_, self.cv_errors_ = curve.mean, curve.error
        return curve.smallest_good_enough() + 1, reason_by_target(metric)

    def _deal(self, table: Block) -> tuple[Indices, Target, folds.Plan]:
        """The rows that have a target, their target, and their folds."""
        known = np.flatnonzero(table.side["target"].is_valid())
        if self.cv is None:
            known = known[np.argsort(table.values[known, 0])]
        rows = table.take(known)
        y, groups = rows.beside("target"), rows.beside("group") if "group" in rows.side else None
        target = Target.of_classes(y) if self._task(table) == "classification" else Target(y.astype(np.float64))
        return known, target, self._plan(target, known, len(table), groups)

    def _plan(self, target: Target, known: Indices, rows: int, groups: AnyArray | None) -> folds.Plan:
        classes = target.values if target.classes else None
        cv = folds.FOLDS if self.cv is None else self.cv
        if isinstance(cv, int):
            if groups is not None:
                return folds.grouped(np.unique(groups, return_inverse=True)[1], classes, cv).without_inner()
            if self.cv is None:
                return folds.shuffled(len(known), classes).without_inner()
            cv = min(cv, len(known) if classes is None else max(int(np.bincount(classes).max()), 2))
        splitter = check_cv(cv, classes, classifier=classes is not None)
        pairs = splitter.split(np.empty((len(known), 0)), target.values, groups)
        if len(known) < rows and not (isinstance(cv, int) or hasattr(cv, "split")):
            pairs = ([np.flatnonzero(np.isin(known, side)) for side in pair] for pair in pairs)  # given for all rows
        return folds.from_indices(pairs, len(known))


def _as_block(values: Array) -> Block:
    return Block(values, np.arange(len(values)))


def _as_sparse(values: Any, missing: Any = None) -> sparse.Sparse:
    """With each cell stored once, and NaN for the codes. The caller's arrays stay as they are."""
    table = csr_array(values, copy=missing is not None or not values.has_canonical_format)
    table.sum_duplicates()
    if missing is not None:
        if np.isin(0, missing):
            raise ValueError("0 cannot stand for a missing cell in a sparse X, which does not store its zeros.")
        table.data[np.isin(table.data, missing)] = np.nan
    return table


def _sparse_rows(table: sparse.Sparse) -> sparse.SparseRows:
    rows = sparse.SparseRows((table,))
    with np.errstate(invalid="ignore", over="ignore"):
        if not np.isfinite(rows.variance).all():
            raise ValueError(_NOT_FINITE)
    return rows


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
