"""How much of a component one simple cause accounts for. Each measure takes the rows' centred scores on it."""

import numpy as np

from eigenline.core import Array, Indices, Mask
from eigenline.core.timeline import Timeline

_FEW, _ROWS_FOR_TWO = 0.01, 40
_LARGEST_GROUP = 0.3  # of the rows. A larger one is a kind of row, as a wine's cultivar is
_SPLIT = 0.75  # of the variance, between the group and the rest. A normal column's two halves have 0.64
_IN_BETWEEN = 0.2  # of the group's size
_LOPSIDED = 2.0
_LEAST_COUNTED, _MANY_COLUMNS = 4, 10


def share_of_time(scores: Array, timeline: Timeline) -> float:
    """Return the share of the variance that a slow curve through the times explains."""
    curve = timeline.slow_curve(scores)
    return float(curve @ curve / (scores @ scores))


def share_of_total(scores: Array, totals: Array) -> float:
    """Return the share of the variance that the rows' totals explain."""
    return float(np.corrcoef(scores, totals)[0, 1] ** 2) if np.ptp(totals) else 0.0


def share_of_rows(scores: Array, rows: Indices, weights: Array) -> float:
    """Return the share of the variance that these rows hold."""
    squares = weights * scores**2
    return float(squares[rows].sum() / squares.sum())


def furthest_rows(scores: Array, weights: Array) -> Indices:
    """Return the hundredth of the rows that hold most of the variance, largest first. Normal rows would hold 8%."""
    few = max(int(_FEW * len(scores)), 2 if len(scores) >= _ROWS_FOR_TWO else 1)
    return np.argsort(-weights * scores**2, kind="stable")[:few]


def outlying_group(scores: Array) -> Indices:
    """Return the rows of a minority that lies apart at one end, furthest first. Mostly there is none."""
    order, rows = np.argsort(scores, kind="stable"), len(scores)
    below = np.arange(1, rows)
    between = np.cumsum(scores[order])[:-1] ** 2 * rows / (below * (rows - below))
    lower, upper = np.split(order, [between.argmax() + 1])
    group = min(lower, upper[::-1], key=len)
    low, high = scores[lower].mean(), scores[upper].mean()
    # A skewed column splits too, but its tail goes on through the middle third of the way.
    in_between = np.count_nonzero(np.abs(scores - (low + high) / 2) < (high - low) / 6)
    is_apart = between.max() > _SPLIT * (scores @ scores) and in_between <= _IN_BETWEEN * len(group)
    return group if is_apart and len(group) <= _LARGEST_GROUP * rows else group[:0]


def skewed_columns(values: Array) -> Mask:
    """Return which columns have a long upper tail. Neither a few wild cells nor a rare yes makes one."""
    rising, last = np.sort(values, 0), np.maximum(np.count_nonzero(~np.isnan(values), 0) - 1, 0)
    places = np.outer([0.05, 0.5, 0.9, 0.95], last).round().astype(np.intp)
    low, middle, high, higher = np.take_along_axis(rising, places, 0)
    return np.asarray(
        (higher - middle > _LOPSIDED * (middle - low)) & (rising[last, range(len(last))] > high) & (high > low)
    )


def are_counts(values: Array) -> bool:
    """Return whether the columns look counted: whole numbers from 0 with long tails, and no top as a rating has."""
    if values.shape[1] < _LEAST_COUNTED or (values < 0).any() or (values % 1 > 0).any():
        return False
    if values.shape[1] < _MANY_COLUMNS and (values == 0).any(0).mean() < 0.5:  # as amounts in whole units are
        return False
    tops = np.unique(np.fmax.reduce(values), return_counts=True)[1]
    return bool(tops.max() <= values.shape[1] / 2 and skewed_columns(values).mean() >= 0.5)
