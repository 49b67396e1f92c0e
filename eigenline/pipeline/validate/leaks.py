"""Columns that are the target again, and would predict it with no merit."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from eigenline.core import AnyArray, Array, Indices
from eigenline.core.sampling import evenly_spaced
from eigenline.model.predictor import as_numbers
from eigenline.prepare.stats import TableStats

_MOST_ROWS, _LEAST_ROWS, _LEAST_ROUNDED_ROWS, _LEAST_STEPS = 5000, 10, 30, 4
_EXACT, _CLOSE = 1 - 1e-5, 0.7  # squared correlations


def copies_of_target(inputs: Sequence[str], stats: TableStats) -> list[str]:
    """Return the columns that are the target again: rescaled, logged, rounded, or with its classes renamed.

    Each is judged on the rows that it has.
    """
    if not stats.labelled or len(sample := stats.labelled.sample) < _LEAST_ROWS:
        return []
    sample = sample.take(evenly_spaced(np.arange(len(sample)), _MOST_ROWS))
    target, values = sample.beside("target"), sample.values[:, : len(inputs)]
    classes, found = pd.factorize(target)[0], set[str]()
    if 1 < classes.max() + 1 <= len(classes) / 5:
        columns = {**dict(zip(inputs, values.T, strict=True)), **{n: c.to_pandas() for n, c in sample.text.items()}}
        found |= {name for name, cells in columns.items() if _renames(cells, classes)}
    if np.isfinite(numbers := as_numbers(target)).all():
        found |= {inputs[at] for at in _rescaled(values, numbers)}
    return [name for name in dict.fromkeys([*inputs, *sample.text]) if name in found]


def _renames(column: AnyArray, classes: Indices) -> bool:
    """Return whether a column's values and the classes pair off one to one.

    An empty cell is a gap, or else stands for a class.
    """

    def paired(codes: Indices, classes: Indices) -> bool:
        same = np.array_equal(pd.factorize(codes)[0], classes := pd.factorize(classes)[0])
        return same and len(classes) >= _LEAST_ROWS and 1 < classes.max() + 1 <= len(classes) / 5

    codes = pd.factorize(column)[0]
    return codes.max() <= classes.max() and (paired(codes, classes) or paired(codes[codes >= 0], classes[codes >= 0]))


def _rescaled(values: Array, target: Array) -> Iterator[int]:
    with np.errstate(all="ignore"):
        logged = [pair for log in (np.log, np.log1p) for pair in ((log(values), target), (values, log(target)))]
        for x, y in [(values, target), *logged]:
            fits = _agreement(x, y)
            for at in np.flatnonzero(fits > _CLOSE):
                if fits[at] > _EXACT or _differ_by_rounding(x[:, at], y, fits[at]):
                    yield int(at)


def _agreement(values: Array, target: Array) -> Array:
    """Return each column's squared correlation with the target, on the rows that have both."""
    present = np.isfinite(values) & np.isfinite(target)[:, None]
    x, y = (np.where(present, side, 0) for side in (values, target[:, None]))
    x, y = ((side - side.sum(0) / present.sum(0)) * present for side in (x, y))
    return np.where(present.sum(0) >= _LEAST_ROWS, (x * y).sum(0) ** 2 / ((x**2).sum(0) * (y**2).sum(0)), 0)


def _differ_by_rounding(x: Array, y: Array, fit: float) -> bool:
    """Return whether one column is the other, rescaled and rounded.

    No two rows are in opposite order, and what is unexplained is as much as steps of that size leave.
    """
    present = np.isfinite(x + y)
    x, y = x[present] * np.sign(np.cov(x[present], y[present])[0, 1]), y[present]
    steps = [np.diff(np.unique(side)) for side in (x, y)]
    if (
        len(x) < _LEAST_ROUNDED_ROWS
        or min(map(len, steps)) < _LEAST_STEPS
        or (np.diff(y[np.lexsort((y, x))]) < 0).any()
    ):
        return False
    rounding = sum(np.median(step) ** 2 / 12 / side.var() for step, side in zip(steps, (x, y), strict=True))
    return bool(0.5 * rounding < 1 - fit < 2 * rounding)
