"""The held-out curve over k for a sparse table, with scaling and PCA refitted in every fold."""

from collections.abc import Sequence

import numpy as np

from eigenline.core.cross_validation.folds import Cells, Plan
from eigenline.core.cross_validation.learners import Learner
from eigenline.core.cross_validation.study import Outcome, Study
from eigenline.core.cross_validation.target import Target
from eigenline.core.scaling import Scaling
from eigenline.core.sparse import Sparse, SparseRows, decompose_sparse, project

_TOLERANCE = 1e-2  # components that stand out converge far beyond it, and the others' directions are chance


def study_sparse(table: Sparse, target: Target, plan: Plan, learner: Learner, standardize: bool, most: int) -> Study:
    """Return the held-out scores of a sparse table's first 1 to ``most`` components, on every split."""

    def trial(train: Cells, tests: Sequence[Cells]) -> list[Outcome]:
        fitted = SparseRows((table[plan.rows(train)],))
        scaling = Scaling.fit(fitted, standardize)
        loadings = decompose_sparse(fitted, scaling, most, tolerance=_TOLERANCE).loadings[:, :most]
        sizes, back = np.unique(np.minimum(np.arange(1, most + 1), loadings.shape[1]), return_inverse=True)
        scores = project(table, scaling, loadings if loadings.size else np.zeros((len(loadings), 1)))
        first, *rest = [(scores[rows], target.take(rows)) for rows in map(plan.rows, (train, *tests))]
        found = learner.scores(first, rest, sizes.tolist())
        return [{"curve": {metric: curve[back] for metric, curve in of_test.items()}} for of_test in found]

    return Study.run(plan, trial)
