"""A `cv` argument, as scikit-learn understands it, turned into folds."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from eigenline.core import AnyArray, Indices
from eigenline.core.cross_validation import folds
from eigenline.core.cross_validation.target import Target
from eigenline.sources.block import Block


def deal(table: Block, cv: Any, task: str) -> tuple[Indices, Target, folds.Plan]:
    """Return the positions of the rows that have a target, that target, and their folds."""
    known = np.flatnonzero(table.side["target"].is_valid())
    if cv is None:
        known = known[np.argsort(table.values[known, 0])]
    side = {role: cells.take(known).to_numpy(zero_copy_only=False) for role, cells in table.side.items()}
    y, groups = side["target"], side.get("group")
    target = Target.of_classes(y) if task == "classification" else Target(y.astype(np.float64))
    return known, target, _plan(cv, target, known, len(table), groups)


def _plan(asked: Any, target: Target, known: Indices, rows: int, groups: AnyArray | None) -> folds.Plan:
    """Return the folds that a `cv` argument asks for, over the ``known`` rows: those that have a target."""
    classes = target.values if target.classes else None
    cv = folds.FOLDS if asked is None else asked
    if isinstance(cv, int):
        if groups is not None or asked is None:
            codes = None if groups is None else np.unique(groups, return_inverse=True)[1]
            return folds.deal(len(known), classes, codes, folds=cv).without_inner()
        cv = min(cv, len(known) if classes is None else max(int(np.bincount(classes).max()), 2))
    splitter = check_cv(cv, classes, classifier=classes is not None)
    pairs = splitter.split(np.empty((len(known), 0)), target.values, groups)
    if len(known) < rows and not (isinstance(cv, int) or hasattr(cv, "split")):
        pairs = ([np.flatnonzero(np.isin(known, side)) for side in pair] for pair in pairs)  # given for all rows
    return folds.from_indices(pairs, len(known))
