"""Score one reducer on a plan's folds, with the scaling and the reducer fitted inside each."""

from collections.abc import Sequence

import numpy as np
from attrs import Factory, frozen

from eigenline.core import Array, Indices, Mask
from eigenline.core.cross_validation.components import Fold, Refit
from eigenline.core.cross_validation.folds import Cells, Plan
from eigenline.core.cross_validation.learners import Learner
from eigenline.core.cross_validation.study import Outcome, Study
from eigenline.core.cross_validation.target import Scores, Target
from eigenline.core.moments import digest
from eigenline.core.reducers.base import Budget, Reducer
from eigenline.core.scaling import Coding, Scaling
from eigenline.core.threads import one_blas_thread

RECONSTRUCTION = "neg_reconstruction_rmse"
_SIZES = (*range(1, 11), 12, 15, 20, 25, 30, 40, 50, 75, 100)


@frozen(eq=False)
class CvData:
    """The data and folds on which all reducers are cross-validated.

    Without a target and a learner, they are scored by how well they rebuild the rows.
    """

    values: Array
    target: Target | None
    learner: Learner | None
    plan: Plan
    standardize: bool
    refit: Refit | None = None
    observed: Mask | None = None  # the cells of ``values`` that are no fills
    coding: Coding = Factory(Coding)

    def prepared(self, training: Indices) -> Fold:
        """Return the table as prepared and scaled from the ``training`` rows alone."""
        if self.refit:
            return self.refit(training)
        summary = digest(self.values[training])
        return Fold(summary, Scaling.fit(summary, self.standardize, self.coding), self.values)


def sizes_up_to(most: int) -> list[int]:
    """Return the values of k to try, up to and including ``most``: every small one, and fewer as they grow."""
    return sorted({*(size for size in _SIZES if size < most), most})


def study_reducer(
    kind: type[Reducer], data: CvData, sizes: Sequence[int], budget: Budget
) -> tuple[Study, dict[Cells, list[Indices | None]]]:
    """Return the reducer's cross-validated scores, and for each training set the columns kept at each size."""
    kept, observed = {}, ~np.isnan(data.values) if data.observed is None else data.observed

    def trial(train: Cells, tests: Sequence[Cells]) -> list[Outcome]:
        rows = [data.plan.rows(cells) for cells in (train, *tests)]
        fold = data.prepared(rows[0])
        scaled = [fold.scaling.apply(fold.values[part]) for part in rows]
        targets = [data.target.take(part) for part in rows] if data.target else []
        reducer = kind(scaled[0], targets[0] if targets else None, sizes, budget)
        kept[train] = [reducer.columns(size) for size in sizes]
        if data.learner:
            return _predict(reducer, data.learner, list(zip(scaled, targets, strict=True)))
        held_out = zip(scaled[1:], rows[1:], strict=True)
        return [_reconstruct(reducer, table, observed[part]) for table, part in held_out]

    with one_blas_thread():
        return Study.run(data.plan, trial), kept


def _reconstruct(reducer: Reducer, scaled: Array, observed: np.ndarray) -> Outcome:
    def score(errors: Sequence[Array]) -> Scores:
        return {RECONSTRUCTION: -np.sqrt([(error[observed] ** 2).mean() for error in errors])}

    return {"curve": score([scaled - reducer.rebuild(scaled, k) for k in reducer.sizes]), "dummy": score([scaled])}


def _predict(reducer: Reducer, learner: Learner, sets: list[tuple[Array, Target]]) -> list[Outcome]:
    """Return each test set's outcome of the learner on the reduced rows. The first of ``sets`` trains."""

    def run(k: int, sizes: Sequence[int]) -> list[Scores]:
        train, *tests = [(reducer.encode(scaled, k), target) for scaled, target in sets]
        return learner.scores(train, tests, sizes)

    sizes = reducer.sizes
    runs = [run(max(sizes), sizes)] if reducer.nested else [run(k, [k]) for k in sizes]
    return [
        {"curve": {metric: np.concatenate([part[metric] for part in parts]) for metric in dummy}, "dummy": dummy}
        for dummy, *parts in zip(run(sizes[0], [0]), *runs, strict=True)
    ]
