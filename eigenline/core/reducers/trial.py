"""Score one reducer on a plan's folds, with the scaling and the reducer fitted inside each."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices, Mask
from eigenline.core.cross_validation.components import Fold, Refit
from eigenline.core.cross_validation.folds import Cells, Plan
from eigenline.core.cross_validation.learners import Learner
from eigenline.core.cross_validation.study import Outcome, Study
from eigenline.core.cross_validation.target import Scores, Target
from eigenline.core.moments import digest
from eigenline.core.reducers.base import Budget, Reducer
from eigenline.core.scaling import Scaling
from eigenline.core.threads import one_blas_thread

RECONSTRUCTION = "neg_reconstruction_rmse"
_SIZES = (*range(1, 11), 12, 15, 20, 25, 30, 40, 50, 75, 100)


@frozen(eq=False)
class Contest:
    """What all the methods share. Without a target and a learner, the measure is reconstruction."""

    values: Array
    target: Target | None
    learner: Learner | None
    plan: Plan
    standardize: bool
    refit: Refit | None = None
    observed: Mask | None = None  # the cells of ``values`` that are no fills

    def prepared(self, training: Indices) -> Fold:
        if self.refit:
            return self.refit(training)
        summary = digest(self.values[training])
        return Fold(summary, Scaling.fit(summary, self.standardize), self.values)


def sizes_up_to(most: int) -> list[int]:
    """Every small k, and fewer as they grow."""
    return sorted({*(size for size in _SIZES if size < most), most})


def study_reducer(
    kind: type[Reducer], contest: Contest, sizes: Sequence[int], budget: Budget
) -> tuple[Study, dict[Cells, list[Indices | None]]]:
    """The study, and for each training set the columns that were kept at each size."""
    kept, observed = {}, ~np.isnan(contest.values) if contest.observed is None else contest.observed

    def trial(train: Cells, tests: Sequence[Cells]) -> list[Outcome]:
        rows = [contest.plan.rows(cells) for cells in (train, *tests)]
        fold = contest.prepared(rows[0])
        scaled = [fold.scaling.apply(fold.values[own]) for own in rows]
        targets = [contest.target.take(own) for own in rows] if contest.target else []
        reducer = kind(scaled[0], targets[0] if targets else None, sizes, budget)
        kept[train] = [reducer.columns(size) for size in sizes]
        if contest.learner:
            return _predict(reducer, contest.learner, list(zip(scaled, targets, strict=True)))
        held_out = zip(scaled[1:], rows[1:], strict=True)
        return [_reconstruct(reducer, table, observed[own]) for table, own in held_out]

    with one_blas_thread():
        return Study.run(contest.plan, trial), kept


def _reconstruct(reducer: Reducer, scaled: Array, observed: np.ndarray) -> Outcome:
    def score(errors: Sequence[Array]) -> Scores:
        return {RECONSTRUCTION: -np.sqrt([(error[observed] ** 2).mean() for error in errors])}

    return {"curve": score([scaled - reducer.rebuild(scaled, k) for k in reducer.sizes]), "dummy": score([scaled])}


def _predict(reducer: Reducer, learner: Learner, sets: list[tuple[Array, Target]]) -> list[Outcome]:
    def run(k: int, sizes: Sequence[int]) -> list[Scores]:
        train, *tests = [(reducer.encode(scaled, k), target) for scaled, target in sets]
        return learner.scores(train, tests, sizes)

    sizes = reducer.sizes
    runs = [run(max(sizes), sizes)] if reducer.nested else [run(k, [k]) for k in sizes]
    return [
        {"curve": {metric: np.concatenate([part[metric] for part in parts]) for metric in dummy}, "dummy": dummy}
        for dummy, *parts in zip(run(sizes[0], [0]), *runs, strict=True)
    ]
