"""Which rows train and which rows test.

Rows are grouped into cells that no split divides. A training set is then a tuple of cells, its moments are a merge
of theirs, and the same set asked for twice is fitted once.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Indices
from eigenline.core.sampling import scramble
from eigenline.errors import InputError, option

FOLDS = 5
LEAST_FOLDS = 3  # an inner cross-validation needs two

Cells = tuple[int, ...]


@frozen
class Split:
    """The cells that train and the cells that test, in one round of cross-validation."""

    train: Cells
    test: Cells


@frozen(eq=False)
class Plan:
    """The cell of each row, the splits, and for each split the inner ones that use only its training rows."""

    cell_of_row: Indices
    splits: list[Split]
    inner: list[list[Split]]
    kind: str

    @cached_property
    def members(self) -> list[Indices]:
        """Return the positions of each cell's rows."""
        sizes = np.bincount(self.cell_of_row)
        order = np.argsort(self.cell_of_row.astype(np.min_scalar_type(len(sizes))), kind="stable")
        return np.split(order, np.cumsum(sizes)[:-1])

    def rows(self, cells: Cells) -> Indices:
        """Return the positions of the rows in these cells, cell by cell."""
        return np.concatenate([self.members[cell] for cell in cells])

    def without_inner(self) -> "Plan":
        """Return the same splits with no inner ones, for when no nested score is needed."""
        return Plan(self.cell_of_row, self.splits, [[] for _ in self.splits], self.kind)


def deal(
    rows: int, classes: Indices | None, groups: Indices | None, times: AnyArray | None = None, folds: int = FOLDS
) -> Plan:
    """Return the folds that suit these rows: forward if they have times, else whole groups, else shuffled."""
    if times is not None:
        return forward(times, groups, folds)
    return shuffled(rows, classes, folds) if groups is None else grouped(groups, classes, folds)


def by_hash(keys: AnyArray) -> Indices:
    """Return a fold for each whole number. It depends on that number alone, so blocks can be dealt one by one."""
    return (scramble(keys) * FOLDS).astype(np.intp)


def each_fold_once(fold_of_row: Indices, kind: str) -> Plan:
    """Return the plan that tests on each fold in turn, and inside that on each of the other folds."""
    folds = tuple(range(int(fold_of_row.max()) + 1))

    def leave_one_out(cells: Cells) -> list[Split]:
        return [Split(tuple(other for other in cells if other != cell), (cell,)) for cell in cells]

    splits = leave_one_out(folds)
    return Plan(fold_of_row, splits, [leave_one_out(split.train) for split in splits], kind)


def shuffled(rows: int, classes: Indices | None, folds: int = FOLDS) -> Plan:
    """Return a plan of seeded random folds, each with the same mix of classes."""
    order = np.random.default_rng(0).permutation(rows)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    fold_of_row = np.empty(rows, np.intp)
    fold_of_row[order] = np.arange(rows) % min(folds, rows)
    return each_fold_once(fold_of_row, "shuffled" if classes is None else "stratified")


def grouped(groups: Indices, classes: Indices | None, folds: int = FOLDS) -> Plan:
    """Return a plan whose folds keep each group whole.

    Groups are dealt out largest first, within their commonest class.
    """
    sizes = np.bincount(groups)
    if len(sizes) < LEAST_FOLDS:
        raise InputError(f"Grouped folds need at least {LEAST_FOLDS} groups, and {option('group')} gives {len(sizes)}.")
    main_class = np.zeros(len(sizes), np.intp)
    if classes is not None:
        tally = np.zeros((len(sizes), classes.max() + 1))
        np.add.at(tally, (groups, classes), 1)
        main_class = tally.argmax(1)
    fold_of_group = np.empty(len(sizes), np.intp)
    shuffle = np.random.default_rng(0).permutation(len(sizes))
    fold_of_group[np.lexsort((shuffle, -sizes, main_class))] = np.arange(len(sizes)) % folds
    return each_fold_once(fold_of_group[groups], "grouped")


def forward(times: AnyArray, groups: Indices | None = None, folds: int = FOLDS) -> Plan:
    """Return a plan that trains on the past and tests on what follows.

    Equal times stay together, and a group goes with its last row.
    """
    moments = np.unique(times, return_inverse=True)[1]
    if groups is not None:
        last = np.zeros(groups.max() + 1, np.intp)
        np.maximum.at(last, groups, moments)
        moments = last[groups]
    earlier = np.searchsorted(np.sort(moments), moments)
    cell_of_row = np.unique(earlier * (folds + 1) // len(times), return_inverse=True)[1]
    cells = int(cell_of_row.max()) + 1
    if cells <= LEAST_FOLDS:
        raise InputError(
            f"Folds forward in time need at least {LEAST_FOLDS + 1} periods, and {option('time')} gives {cells}."
        )
    splits = [Split(tuple(range(cell)), (cell,)) for cell in range(1, cells)]
    return Plan(cell_of_row, splits, [splits[:position] for position in range(len(splits))], "forward in time")


def from_indices(pairs: Iterable[tuple[Indices, Indices]], rows: int) -> Plan:
    """Return the plan for a scikit-learn splitter's (train, test) pairs, with no inner splits."""
    cell_of_row, roles = np.zeros(rows, np.intp), []
    for train, test in pairs:
        role = np.zeros(rows, np.int8)
        role[train] += 1
        role[test] += 2
        finer = cell_of_row * 4 + role
        cell_of_row = (np.cumsum(np.bincount(finer) > 0) - 1)[finer]
        roles.append(role)
    one_row = np.empty(cell_of_row.max() + 1, np.intp)
    one_row[cell_of_row] = np.arange(rows)
    splits = [Split(*(tuple(np.flatnonzero(role[one_row] & side).tolist()) for side in (1, 2))) for role in roles]
    return Plan(cell_of_row, splits, [[] for _ in splits], "given")
