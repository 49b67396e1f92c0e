"""Fit the learner that a model keeps, and see how it does on rows that were held out."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np
from attrs import evolve, frozen

from eigenline.core import AnyArray, Array, Indices
from eigenline.core.cross_validation.folds import Split
from eigenline.core.cross_validation.learners import Linear
from eigenline.core.cross_validation.performance import Performance, performance
from eigenline.core.cross_validation.predictors import Coefficients, Fitted, Predicted, TrainingRows
from eigenline.core.cross_validation.target import AUC
from eigenline.core.moments import Mean, Moments, merge
from eigenline.core.reducers import REDUCERS
from eigenline.core.reducers.base import Budget
from eigenline.core.reducers.trial import CvData
from eigenline.core.sampling import evenly_spaced
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import decompose
from eigenline.core.threads import in_parallel
from eigenline.model.model import Output
from eigenline.model.predictor import Predictor, as_written
from eigenline.pipeline.predict.prediction import CrossValidation

_CHART_ROWS, _CHART_ROWS_A_COLUMN = 10_000, 100


@frozen(eq=False)
class HeldOut:
    """Rows as they were predicted by fits that never saw them."""

    observed: AnyArray
    predicted: AnyArray
    performance: Performance  # of all the folds together
    scores: dict[str, float]  # the mean over the folds


def held_out(problem: CrossValidation, method: str, sizes: list[int], known: dict[str, float]) -> HeldOut:
    """Return the predictions of each outer fold's test rows, with that fold's number of outputs in ``sizes``.

    The ``known`` scores, from a study of the same fits, take the place of those worked out here.
    """
    cv_data = problem.cv_data
    if problem.uses_moments and method == "pca":  # the scores are known from all rows, and a chart needs few
        cv_data = _thinned(cv_data, max(_CHART_ROWS, _CHART_ROWS_A_COLUMN * cv_data.values.shape[1]))
    plan, target = cv_data.plan, cv_data.target
    assert target
    splits = [split for split, inner in zip(plan.splits, plan.inner, strict=True) if inner]

    def predict(job: tuple[Split, int]) -> tuple[Indices, Predicted]:
        split, k = job
        train, test = plan.rows(split.train), plan.rows(split.test)
        fold = cv_data.prepared(train)
        if method == "pca":
            outputs = fold.scaling.project(fold.values, decompose(fold.digest, fold.scaling, k).loadings[:, :k])
        else:
            scaled = fold.scaling.apply(fold.values)
            outputs = REDUCERS[method](scaled[train], target.take(train), [k], Budget(np.inf)).encode(scaled, k)
        outputs = outputs if outputs.size else np.zeros((len(outputs), 1))
        return test, problem.kept_learner.fit(outputs[train], target.take(train)).predict(outputs[test])

    rows, predicted = zip(*in_parallel(predict, list(zip(splits, sizes, strict=False))), strict=True)
    performances = [performance(target.take(tested), found) for tested, found in zip(rows, predicted, strict=True)]
    by_fold = [of_fold.scores() for of_fold in performances]
    names = dict.fromkeys(name for scores in by_fold for name in scores)
    means = {name: float(np.mean([scores[name] for scores in by_fold if name in scores])) for name in names}
    known = {"auc" if name == AUC else name: float(score) for name, score in known.items() if np.isfinite(score)}
    values = np.concatenate([of_fold.values for of_fold in predicted])
    return HeldOut(target.values[np.concatenate(rows)], values, reduce(add, performances), means | known)


def _thinned(cv_data: CvData, most: int) -> CvData:
    rows = evenly_spaced(np.arange(len(cv_data.values)), most)
    plan = evolve(cv_data.plan, cell_of_row=cv_data.plan.cell_of_row[rows])
    return evolve(cv_data, values=cv_data.values[rows], target=cv_data.target and cv_data.target.take(rows), plan=plan)


def nested(problem: CrossValidation, method: str, study: dict[str, Any]) -> HeldOut:
    """Return the held-out predictions with each fold at the k that its own training rows chose in the ``study``."""
    known = {problem.metric: study["nested_score"], problem.companion: study[f"nested_{problem.companion}"]}
    return held_out(problem, method, study["nested_k"], known)


def at_fixed_size(problem: CrossValidation, cv: dict[str, Any], k: int) -> HeldOut:
    """Return the held-out predictions of the first k components in every fold."""
    curves = {problem.metric: cv["curve"], problem.companion: cv[f"curve_{problem.companion}"]}
    known = {name: curve[k - 1] for name, curve in curves.items() if k <= len(curve)}
    return held_out(problem, "pca", [k] * len(problem.cv_data.plan.splits), known)


def fit_predictor(
    problem: CrossValidation | None, tried: HeldOut | None, output: Output, scaling: Scaling
) -> Predictor | None:
    """Return the predictor that the model keeps, or None without a target.

    It is fitted to the outputs of the sampled rows that have a target or, from their moments, of all of them.
    """
    if not problem or not tried:
        return None
    target, learner, labelled = problem.cv_data.target, problem.kept_learner, problem.labelled
    assert target and labelled
    if problem.uses_moments:
        moments = merge(labelled.folds)
        assert isinstance(moments, Moments)
        fitted: Fitted = _from_moments(moments, output, scaling)
        rows = labelled.count
    else:
        inputs = output.scaled(output.of(problem.cv_data.values, scaling), scaling)
        fitted, rows = learner.fit(inputs, target), len(inputs)
        fitted = fitted.for_storing() if isinstance(fitted, TrainingRows) else fitted
    classes = [] if target.labels is None else as_written(target.labels)
    return Predictor(problem.question.target, learner.name, fitted, classes, rows, tried.scores)


def _from_moments(moments: Moments, output: Output, scaling: Scaling) -> Coefficients:
    """Return the linear regression of the target on the outputs.

    ``moments`` has the target last. Gaps stand at the model's mean, as they do when rows are scored.
    """
    origin = Mean(np.append(scaling.mean.origin, moments.mean.value[-1]), np.append(scaling.mean.offset, 0))
    scatter, shift = moments.scatter_about(origin), moments.mean.minus(origin) * moments.observed / moments.count
    scatter -= moments.count * np.outer(shift, shift)
    weights: Array = np.eye(len(scaling.scale))[:, output.columns] if output.weights is None else output.weights
    weights = weights[:, : output.k] / scaling.scale[:, None]
    sums = weights.T @ scatter[:-1, :-1] @ weights, scatter[-1, :-1] @ weights
    return Linear.from_sums(shift[:-1] @ weights, moments.mean.value[-1], *sums)
