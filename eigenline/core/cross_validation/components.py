"""How well the first k components predict a target, with filling, scaling and PCA refitted in every fold."""

from collections.abc import Callable, Sequence

import numpy as np
from attrs import Factory, frozen

from eigenline.core import Array, Indices
from eigenline.core.cross_validation.folds import Cells, Plan
from eigenline.core.cross_validation.learners import Learner, Linear, ScikitLearn
from eigenline.core.cross_validation.study import Outcome, Study
from eigenline.core.cross_validation.target import Scores, Target, number_scores
from eigenline.core.moments import MOST_COLUMNS_FOR_MOMENTS, Digest, Moments, digest, merge, moments_of
from eigenline.core.scaling import Coding, Scaling
from eigenline.core.spectrum import decompose
from eigenline.core.threads import in_parallel, one_blas_thread

_THREADED_CELLS = 300_000  # below this, threads only queue for the interpreter
_ROWS_FOR_ONE, _ROWS_OF_A_CLASS = 10_000, 1000


@frozen(eq=False)
class Fold:
    """A table prepared by a fit to its training rows: their digest and scaling, and the features of every row."""

    digest: Digest
    scaling: Scaling
    values: Array


Refit = Callable[[Indices], Fold]  # from the training rows


@frozen
class Scope:
    """How to fit, how far the curve goes, and whether the baselines are wanted."""

    standardize: bool
    most: int
    baselines: bool
    refit: Refit | None = None  # where the features themselves are learned from the rows
    coding: Coding = Factory(Coding)


def study_components(values: Array, target: Target, plan: Plan, learner: Learner, scope: Scope) -> Study:
    """Return the held-out scores for k = 1 to ``scope.most``, on every split of the plan."""
    smallest_training = min(sum(len(plan.members[cell]) for cell in split.train) for split in plan.splits)
    columns = values.shape[1]
    if (
        not scope.refit
        and isinstance(learner, Linear)
        and columns < min(smallest_training / 2, MOST_COLUMNS_FOR_MOMENTS)
    ):
        cells = in_parallel(lambda rows: with_target(values[rows], target.values[rows]), plan.members)
        return study_moments(list(cells), plan, scope)
    digests = [] if scope.refit else [digest(values[rows]) for rows in plan.members]

    def prepared(train: Cells) -> Fold:
        if scope.refit:
            return scope.refit(plan.rows(train))
        merged = merge([digests[cell] for cell in train])
        return Fold(merged, Scaling.fit(merged, scope.standardize, scope.coding), values)

    def trial(train: Cells, tests: Sequence[Cells]) -> list[Outcome]:
        fold = prepared(train)
        rows = [plan.rows(cells) for cells in (train, *tests)]
        baselines = scope.baselines and any(train == split.train for split in plan.splits)
        return _on_rows(fold, [(fold.values[part], target.take(part)) for part in rows], learner, scope, baselines)

    if values.size > _THREADED_CELLS and not isinstance(learner, ScikitLearn):
        return Study.run(plan, trial, threaded=True)
    with one_blas_thread():
        return Study.run(plan, trial)


def with_target(values: Array, numbers: Array) -> Moments:
    """Return the moments of some rows, with the target as one more column."""
    return moments_of(np.column_stack([values, numbers]))


def study_moments(cells: Sequence[Moments], plan: Plan, scope: Scope) -> Study:
    """Return the study of a linear regression from each cell's moments alone. One decomposition gives every k."""

    def pooled(which: Cells) -> Moments:
        merged = merge([cells[cell] for cell in which])
        assert isinstance(merged, Moments)
        return merged

    with one_blas_thread():
        return Study.run(plan, lambda train, tests: _on_moments(pooled(train), list(map(pooled, tests)), scope))


def _sizes(rank: int, rows: int, scope: Scope) -> list[int]:
    """Return the number of components in use at k = 1, 2, ...

    A fold with fewer than the whole table has repeats its last.
    """
    return [min(k, rank) for k in range(1, max(min(scope.most, rows - 1), 1) + 1)]


def _on_moments(train: Moments, tests: Sequence[Moments], scope: Scope) -> list[Outcome]:
    """Return each test set's outcome of a regression on the components, from moments with the target last."""
    features = train.select(np.arange(len(train.scatter) - 1))
    scaling = Scaling.fit(features, scope.standardize, scope.coding)
    spectrum = decompose(features, scaling)
    weights = spectrum.loadings / scaling.scale[:, None]
    # The components are uncorrelated, so each one's coefficient is the same whatever k is.
    steps = weights * (train.scatter[-1, :-1] @ weights) / ((train.count - 1) * spectrum.eigenvalues[: spectrum.rank])
    sizes = _sizes(spectrum.rank, train.count, scope)
    outcomes = []
    for test in tests:
        scatter = test.scatter_about(train.mean)
        products, gains = steps.T @ scatter[:-1, :-1] @ steps, scatter[-1, :-1] @ steps
        alone = np.diag(products) - 2 * gains
        cumulative = np.cumsum(np.append(0, alone + 2 * np.tril(products, -1).sum(1)))
        changes = {
            "curve": cumulative[sizes],
            "alone": np.pad(alone, (0, len(sizes)))[: len(sizes)],
            "all": cumulative[-1:],
            "dummy": cumulative[:1],
        }
        spread = float(test.scatter[-1, -1])
        outcomes.append({part: number_scores(scatter[-1, -1] + by, spread, test.count) for part, by in changes.items()})
    return outcomes


def _thinned(rows: Array, target: Target) -> tuple[Array, Target]:
    """Return enough of the rows to fit one component, with the rarest class still well seen."""
    rarest = np.bincount(target.values).min() if target.classes else len(rows)
    step = min(len(rows) // _ROWS_FOR_ONE, rarest // _ROWS_OF_A_CLASS)
    kept = np.arange(0, len(rows), max(step, 1))
    return (rows[kept], target.take(kept)) if step > 1 else (rows, target)


def _on_rows(
    fold: Fold, sets: list[tuple[Array, Target]], learner: Learner, scope: Scope, baselines: bool
) -> list[Outcome]:
    """Return each test set's outcome of the learner on the fold's components. The first of ``sets`` trains."""
    fitted, scaling = fold.digest, fold.scaling
    spectrum = decompose(fitted, scaling, None if baselines else scope.most)
    loadings = spectrum.loadings[:, : None if baselines else scope.most]
    sizes = _sizes(loadings.shape[1], fitted.count, scope)
    if not loadings.size:
        loadings = np.zeros((len(loadings), 1))
    projected = [(scaling.project(rows, loadings), target) for rows, target in sets]

    def run(tables: list[tuple[Array, Target]], columns: slice, wanted: Sequence[int]) -> list[Scores]:
        distinct, back = np.unique(wanted, return_inverse=True)
        train, *tests = [(rows[:, columns], target) for rows, target in tables]
        return [
            {metric: found[back] for metric, found in scores.items()}
            for scores in learner.scores(train, tests, distinct.tolist())
        ]

    parts = {"curve": run(projected, slice(max(sizes[-1], 1)), sizes)}
    if baselines:
        whole = projected if learner.ignores_rotation else [(scaling.apply(rows), target) for rows, target in sets]
        parts["all"] = run(whole, slice(None), [whole[0][0].shape[1]])
        parts["dummy"] = run(projected, slice(1), [0])
        few = [_thinned(*projected[0]), *projected[1:]]
        alone = [run(few, slice(j, j + 1), [1]) if j < sizes[-1] else parts["dummy"] for j in range(len(sizes))]
        parts["alone"] = [
            {metric: np.concatenate([single[metric] for single in of_test]) for metric in of_test[0]}
            for of_test in zip(*alone, strict=True)
        ]
    return [{part: scores[test] for part, scores in parts.items()} for test in range(len(sets) - 1)]
