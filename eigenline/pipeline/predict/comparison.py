"""Score the reducers on the same folds, choose each one's k out of sight of its test rows, and recommend one."""

import time
from collections import Counter
from typing import Any

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices, rules
from eigenline.core.cross_validation.folds import Split
from eigenline.core.cross_validation.study import Estimate
from eigenline.core.reducers import REDUCERS
from eigenline.core.reducers.base import Budget, Reducer
from eigenline.core.reducers.trial import sizes_up_to, study_reducer
from eigenline.core.rules.evidence import Evidence
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import decompose
from eigenline.core.threads import one_blas_thread
from eigenline.model.model import Output
from eigenline.pipeline.predict.prediction import CrossValidation
from eigenline.prepare.preparation import Preparation
from eigenline.sources.block import Block

_LEAST_SIZES_SHOWN = 10
_FITS = 16  # five outer folds, ten pairs of them, and all rows


@frozen(eq=False)
class Limits:
    """The sizes that are scored, and the largest that may be chosen: from all rows, and inside each outer split."""

    sizes: list[int]
    overall: int
    by_split: dict[Split, int]
    fixed: bool  # whether that size was asked for, and is taken as it is


@frozen(eq=False)
class MethodResult:
    """One method's result. ``reducer`` is fitted to all the rows."""

    facts: dict[str, Any]
    reducer: Reducer
    names: list[str]  # of the reduced table's columns


def limits_for(problem: CrossValidation, request: rules.Request) -> Limits:
    """Return the values of k to score, and the largest that may be chosen.

    Reconstruction only improves with k, so without a target the rule in ``--k`` sets one ceiling for all the methods.
    """
    cv_data = problem.cv_data
    plan = cv_data.plan
    trainings = [split.train for splits in (plan.splits, *plan.inner) for split in splits]
    most = max(min(cv_data.values.shape[1], problem.question.most, min(len(plan.rows(t)) for t in trainings) - 1), 1)
    if cv_data.target and request == "auto":
        return Limits(sizes_up_to(most), most, dict.fromkeys(plan.splits, most), False)

    def ceiling(rows: Indices) -> int:
        fold = cv_data.prepared(rows)
        evidence = Evidence(fold.digest, fold.scaling, decompose(fold.digest, fold.scaling), fold.values[rows])
        return min(max(rules.insist(request, rules.answer(request, evidence)), 1), most)

    by_split = {split: ceiling(plan.rows(split.train)) for split in plan.splits}
    ceilings = {*by_split.values(), (overall := ceiling(np.arange(len(cv_data.values))))}
    sizes = sorted({*sizes_up_to(min(most, max(2 * max(ceilings), _LEAST_SIZES_SHOWN))), *ceilings})
    return Limits(sizes, overall, by_split, bool(cv_data.target) or isinstance(request, int))


def why_not(method: str, problem: CrossValidation, scaling: Scaling) -> str:
    """Return why a method does not suit the problem, or an empty string if it does."""
    if REDUCERS[method].needs_target and not problem.cv_data.target:
        return "it needs a target"
    return REDUCERS[method].why_not(scaling.apply(problem.cv_data.values))


def evaluate_method(
    method: str, problem: CrossValidation, limits: Limits, preparation: Preparation, seconds: float
) -> MethodResult:
    """Return a method's nested held-out score, its chosen k, and its reducer fitted to all the rows.

    A slow method may take about ``seconds`` over all its fits.
    """
    scaling, names = preparation.scaling, preparation.columns.features
    started, cv_data, kind = time.perf_counter(), problem.cv_data, REDUCERS[method]
    sizes, budget = kind.sizes_among(limits.sizes), Budget(seconds / _FITS)
    study, kept = study_reducer(kind, cv_data, sizes, budget)

    def allowed(ceiling: int) -> int:
        return int(np.searchsorted(sizes, ceiling, "right"))

    reach = {split: allowed(ceiling) for split, ceiling in limits.by_split.items()}
    if limits.fixed:
        position, choices = allowed(limits.overall) - 1, [reach[split] - 1 for split in study.nested_splits]
    else:
        curves = study.estimate("curve", problem.metric).by_split
        position = Estimate(curves[:, : allowed(limits.overall)]).smallest_good_enough()
        choices = study.inner_choices(problem.metric, reach)
    k = sizes[position]
    with one_blas_thread():
        reducer = kind(
            scaling.apply(cv_data.values), cv_data.target, sizes[: position + 1] if kind.prefix == "" else [k], budget
        )
    columns, steadiness = reducer.columns(k), {}
    if columns is not None:
        votes = Counter(int(at) for split in cv_data.plan.splits for at in np.asarray(kept[split.train][position]))
        steadiness = {names[at]: votes[int(at)] / len(cv_data.plan.splits) for at in columns}
    facts = problem.describe(study, choices, sizes)
    facts |= {
        "name": method,
        "k": k,
        "score": facts["nested_score"],
        "error": facts["nested_error"],
        "sizes": sizes,
        "columns": steadiness,
        "budget_reached": budget.reached,
        "seconds": time.perf_counter() - started,
    }
    return MethodResult(facts, reducer, list(steadiness) or [f"{kind.prefix}{number + 1}" for number in range(k)])


def reduced(entry: MethodResult, preparation: Preparation, block: Block) -> Array:
    """Return a block as the method reduces it (rows by k). Columns that are kept stay in their own units."""
    k, scaling, values = entry.facts["k"], preparation.scaling, preparation.features(block)
    if (columns := entry.reducer.columns(k)) is not None:
        return Output(entry.facts["name"], k, entry.names, columns=columns).of(values, scaling)
    return entry.reducer.encode(scaling.apply(values), k)


def recommend(methods: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Return the method with the smallest k, and then the simplest, within one standard error of the best.

    It is None if even the best does not beat a guess.
    """
    best = max(methods, key=lambda method: method["score"])
    close = [method for method in methods if method["score"] >= best["score"] - best["error"] - 1e-9]
    simplest = min(close, key=lambda method: (method["k"], list(REDUCERS).index(method["name"])))
    return simplest if best["predictable"] else None
