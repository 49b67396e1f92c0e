"""Quantiles and spreads down the columns of an array with gaps. A column of gaps alone gives NaN, with no warning."""

import numpy as np

from eigenline.core import Array


def quantile(values: Array, share: float) -> Array:
    """Return each column's quantile at ``share`` (0 to 1), interpolated between its values."""
    return quantile_of_sorted(np.sort(values, 0), share)


def quantile_of_sorted(ordered: Array, share: float) -> Array:
    """Return `quantile` for columns that are already sorted, with their gaps last."""
    if not len(ordered):
        return np.full(ordered.shape[1:], np.nan)
    table = ordered.reshape(len(ordered), -1)
    at, columns = share * np.maximum(known(table) - 1, 0), np.arange(table.shape[1])
    below, above = table[at.astype(np.intp), columns], table[np.ceil(at).astype(np.intp), columns]
    found: Array = below + (above - below) * (at % 1)
    return found.reshape(ordered.shape[1:])


def median(values: Array) -> Array:
    """Return each column's median, skipping gaps."""
    return quantile(values, 0.5)


def mean(values: Array) -> Array:
    """Return each column's mean, skipping gaps."""
    present = ~np.isnan(values)
    return ratio(values.sum(0, where=present), present.sum(0))


def known(values: Array) -> Array:
    """Return the number of cells in each column that are not gaps."""
    return (~np.isnan(values)).sum(0)


def ratio(above: Array, below: Array | float) -> Array:
    """Return ``above / below``, with NaN where the divisor is 0."""
    return above / np.where(below == 0, np.nan, below)


def spread(errors: Array) -> Array:
    """Return each column's standard deviation about 0, which a few wild errors do not move but heavy tails widen."""
    away = np.sort(np.abs(errors), 0)
    return np.maximum(1.48 * quantile_of_sorted(away, 0.5), quantile_of_sorted(away, 0.85) / 1.44)


def correlation(first: Array, second: Array) -> Array:
    """Return the correlation of each column of ``first`` with that of ``second``, over rows where both are present."""
    first, second = first + 0 * second, second + 0 * first  # a gap in either becomes a gap in both
    first, second = first - mean(first), second - mean(second)
    return ratio(mean(first * second), np.sqrt(mean(first**2) * mean(second**2)))


def winsorized(values: Array, share: float) -> Array:
    """Return the values with the lowest and highest ``share`` of each column clipped to those quantiles."""
    ordered = np.sort(values, 0)
    return values.clip(quantile_of_sorted(ordered, share), quantile_of_sorted(ordered, 1 - share))


def longest_run(values: Array) -> tuple[Array, Array]:
    """Return, for each column, the length of its longest run of one value, and that value."""
    rows = np.arange(len(values), dtype=np.int32)[:, None]
    lengths = 1 + rows - np.maximum.accumulate(rows * (values != np.roll(values, 1, 0)))
    return lengths.max(0).astype(float), values[lengths.argmax(0), np.arange(values.shape[1])]
