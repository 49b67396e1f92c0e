"""`AutoPCA`: the flow's mathematics as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from attrs import evolve
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, is_classifier
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from eigenline.core import AnyArray, Array, rules, sparse
from eigenline.core.cross_validation.learners import select_learner
from eigenline.core.cross_validation.sparse import study_sparse
from eigenline.core.cross_validation.study import Study
from eigenline.core.cross_validation.target import looks_like_classes
from eigenline.core.orientation import anchoring_signs
from eigenline.core.rules import sparse as sparse_rules
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import PARTIAL_COMPONENTS, Spectrum
from eigenline.estimator.inputs import AS_NUMBERS, NOT_FINITE, as_block, as_sparse, beside, fit_of, sparse_rows
from eigenline.estimator.splits import deal
from eigenline.estimator.vectors import unpacked
from eigenline.pipeline.fit.choice import by_rule, reason_by_target
from eigenline.pipeline.predict.prediction import CrossValidation, Question, cv_data_of, make_folds
from eigenline.prepare.columns import Columns
from eigenline.prepare.preparation import Encoding, Preparation
from eigenline.prepare.stats import Labelled
from eigenline.sources.block import Block
from eigenline.sources.columns.codes import find_codes, ranges_of, without_codes
from eigenline.words import listing

_NOTHING_VARIES = "No column of X varies, so it has no components."
_NO_TIME = "X has no times, so for diff or return use `analyze` with time=, or pass the changes."
_TRIED_IF_SPARSE = 20, 100  # components: the second only if the best of the first are their last


class AutoPCA(TransformerMixin, BaseEstimator):
    """PCA that standardizes, fills missing cells from the rest of their row, and chooses its own number of components.

    A SciPy sparse matrix or array is centred implicitly and never made dense; its missing cells get the mean.
    A frame's column of lists, such as an embedding, is one vector: its numbers share a scale, and each has a loading.

    Parameters
    ----------
    n_components : "auto", another rule's name, a share of the variance, "neighbours=0.9", or a number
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
        Codes that stand for a missing cell, such as -1. In a dense X, the usual ones such as -999 are also found by
        `fit`, as in ``run``; an empty list turns that off.
    robust : bool
        Fit the components to the bulk of the rows, by ROBPCA. Every row is still scored. Not for a sparse X.
    preprocess : "none", "log", "counts" or "auto"
        The ``--transform`` of `eigenline run`. Not for a sparse X.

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
        robust: bool = False,
        preprocess: str = "none",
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
        self.robust = robust
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Fit on all rows, and return the estimator.

        Those whose ``y`` is missing take no part in choosing k; a group stays in one fold.
        """
        self._fit(X, y, groups)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None) -> Array:
        """Fit on ``X`` and return its scores, as `fit` and `transform` would, with one look for missing codes."""
        return self._scores(self._fit(X, y, groups))

    def _fit(self, X: Any, y: Any, groups: Any) -> Block | sparse.Sparse:
        """Fit, and return the rows as they were fitted."""
        request = rules.parse_request(self.n_components)
        if self.max_components is not None and self.max_components < 1:
            raise ValueError(f"max_components must be at least 1, not {self.max_components}.")
        if self.task not in ("auto", "classification", "regression"):
            raise ValueError(f"task must be 'auto', 'classification' or 'regression', not {self.task!r}.")
        if self.fill not in ("model", "mean"):
            raise ValueError(f"fill must be 'model' or 'mean', not {self.fill!r}.")
        values, columns = self._validated(X, None)
        if self.preprocess not in ("none", "log", "counts", "auto"):
            raise ValueError(
                f"preprocess must be 'none', 'log', 'counts' or 'auto', not {self.preprocess!r}. {_NO_TIME}"
            )
        if self.preprocess != "none" and issparse(values):
            raise ValueError("preprocess takes a dense X. Pass X.toarray(), or leave preprocess out.")
        if self.robust and issparse(values):
            raise ValueError("robust=True takes a dense X. Pass X.toarray(), or leave robust out.")
        side = {}
        self._codes: dict[int, list[float]] = {}
        if y is not None and request == "auto":
            check_consistent_length(values, y, groups)
            side = beside(column_or_1d(np.asarray(y), warn=True), groups)
        for stale in ("cv_scores_", "cv_errors_"):
            self.__dict__.pop(stale, None)
        if issparse(values):
            spectrum, k, self.reason_ = self._fit_sparse(rows := as_sparse(values, self.missing), side, request)
        else:
            rows = self._without_codes(values)
            if self.missing is None or np.size(self.missing):
                found = find_codes(rows.values, ranges_of(rows.values))
                self._codes = {
                    at: codes
                    for at, codes in found.items()
                    if not columns or columns.inputs[at] not in columns.elements
                }
                rows = as_block(without_codes(rows.values, self._codes)[0])
            spectrum, k, self.reason_ = self._fit_dense(rows, side, request, columns)
        if k > (most := self.max_components or k):
            k, self.reason_ = most, f"{most} instead of {k}, since max_components allows no more"
        names = np.array(columns.inputs) if columns else getattr(self, "feature_names_in_", np.arange(values.shape[1]))
        loadings = spectrum.loadings[:, :k]
        self.components_ = (loadings * anchoring_signs(loadings, names, np.ones(len(names)))).T
        self.n_components_, self.eigenvalues_ = k, spectrum.eigenvalues
        self.explained_variance_, self.explained_variance_ratio_ = spectrum.eigenvalues[:k], spectrum.shares[:k]
        self.mean_, self.scale_ = self._preparation.scaling.mean.value, self._preparation.scaling.scale
        return rows

    def transform(self, X: Any) -> Array:
        """Return the rows' scores, with shape (n_samples, n_components_)."""
        check_is_fitted(self)
        values = self._validated(X, self._preparation.columns)[0]
        return self._scores(as_sparse(values, self.missing) if issparse(values) else self._without_codes(values))

    def _validated(self, X: Any, fitted: Columns | None) -> tuple[Any, Columns | None]:
        """Return ``X`` as numbers and, if it has vectors, what its columns are. ``fitted`` is None in a fit."""
        least = 1 if fitted else 2
        with_lists = None if fitted and not fitted.vectors else unpacked(X, fitted.vectors if fitted else None)
        if not with_lists:
            if fitted and fitted.vectors:
                raise ValueError(f"X must be a frame with lists of numbers in {listing(fitted.vectors)}, as in fit.")
            return validate_data(self, X, reset=not fitted, ensure_min_samples=least, **AS_NUMBERS), None
        validate_data(self, X, reset=not fitted, skip_check_array=True)
        return check_array(with_lists[0], ensure_min_samples=least, **AS_NUMBERS), with_lists[1]

    def _scores(self, rows: Block | sparse.Sparse) -> Array:
        scaling, weights = self._preparation.scaling, self.components_.T / self._score_units
        with np.errstate(invalid="ignore"):
            if isinstance(rows, Block):
                scores = scaling.project(self._preparation.features(rows), weights)
            else:
                scores = sparse.project(rows, scaling, weights)
            if not np.isfinite(scores.sum()):
                raise ValueError(NOT_FINITE)
        return scores

    def inverse_transform(self, X: Any) -> Array:
        """Return the rows that these scores stand for, in original units, with shape (n_samples, n_features)."""
        check_is_fitted(self)
        scaled = check_array(X, dtype=np.float64) * self._score_units @ self.components_
        return self._preparation.encoding.in_own_units(self._preparation.scaling.undo(scaled))

    def get_feature_names_out(self, input_features: Any = None) -> AnyArray:
        """Return the names of the scores' columns: ``PC1``, ``PC2``, ..."""
        check_is_fitted(self)
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # which refuses other names than the fit's
        return np.array([f"PC{number}" for number in range(1, self.n_components_ + 1)], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _score_units(self) -> Array:
        return np.sqrt(self.explained_variance_) if self.whiten else np.ones(self.n_components_)

    def _without_codes(self, values: Array) -> Block:
        """Return the rows with NaN for each code that was given, or that the fit found."""
        if self.missing is not None and np.size(self.missing):
            values = np.where(np.isin(values, self.missing), np.nan, values)
        return as_block(without_codes(values, self._codes)[0])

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

    def _fit_dense(
        self, bare: Block, side: dict[str, pa.Array], request: rules.Request, columns: Columns | None
    ) -> tuple[Spectrum, int, str]:
        """Return the spectrum, k and the reason for it, for an array."""
        table = evolve(bare, side=side)
        scanned = table if self.cv is None else bare  # given folds need no sample of the rows with a target
        fit = fit_of(
            scanned,
            self.standardize,
            self.fill,
            request,
            self._is_linear(table),
            columns,
            bool(self.robust),
            self.preprocess,
        )
        stats, evidence = fit.stats, fit.evidence
        self._preparation = fit.preparation.ready_for_gaps(self.fill, fit.spectrum, fit.features.sample.values)
        if not (rank := evidence.spectrum.rank):
            raise ValueError(_NOTHING_VARIES)
        if not side:
            choice = by_rule(request, evidence)
            return evidence.spectrum, choice.k, choice.reason
        most = min(rank, self.max_components or rank)
        question = Question("y", self._task(table), self.estimator, self.scoring, most)
        if self.cv is None:
            problem = make_folds(stats, self._preparation, question)
        else:
            known, target, plan = deal(table, self.cv, question.task)
            rows = table if len(known) == len(table) else table.take(known)
            problem = CrossValidation(
                question, *cv_data_of(rows, self._preparation, plan, target, question), [], Labelled(rows, len(rows))
            )
        return evidence.spectrum, *self._by_curve(problem.study(most, nested=False)[0], problem.metric)

    def _fit_sparse(
        self, table: sparse.Sparse, side: dict[str, pa.Array], request: rules.Request
    ) -> tuple[Spectrum, int, str]:
        """Return the spectrum, k and the reason for it, for a sparse matrix."""
        rows = sparse_rows(table)
        scaling, names = Scaling.fit(rows, self.standardize), [f"x{number}" for number in range(table.shape[1])]
        self._preparation = Preparation(Encoding(Columns(names, names)), None, scaling)
        if not (rank := min(int(np.count_nonzero(scaling.deviation)), rows.count - 1)):
            raise ValueError(_NOTHING_VARIES)
        spectrum = None
        if side:
            # Dealt in the order of a fingerprint, the default folds do not depend on the order of the rows.
            prints = sparse.project(table, scaling, np.random.default_rng(0).random((len(names), 1)))
            dealt = Block(prints, np.arange(rows.count), side=side)
            known, target, plan = deal(dealt, self.cv, self._task(dealt))
            learner, metric = select_learner(target, self.estimator, self.scoring)
            quick = len(names) <= sparse.QUICK_SIDE
            for tried in [self.max_components] if self.max_components else _TRIED_IF_SPARSE[1 if quick else 0 :]:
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
