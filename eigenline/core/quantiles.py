"""Quantiles and spreads down the columns of an array with gaps. A column of gaps alone gives NaN, with no warning."""

import numpy as np

from eigenline.core import Array


def quantile(values: Array, share: float) -> Array:
    return quantile_of_sorted(np.sort(values, 0), share)


def quantile_of_sorted(ordered: Array, share: float) -> Array:
    if not len(ordered):
        return np.full(ordered.shape[1:], np.nan)
    at = share * np.maximum((ordered == ordered).sum(0, keepdims=True) - 1, 0)
    below, above = (np.take_along_axis(ordered, edge(at).astype(np.intp), 0) for edge in (np.floor, np.ceil))
    return (below + (above - below) * (at % 1))[0]


def median(values: Array) -> Array:
    return quantile(values, 0.5)


def mean(values: Array) -> Array:
    present = values == values
    return ratio(values.sum(0, where=present), present.sum(0))


def known(values: Array) -> Array:
    return (values == values).sum(0)


def ratio(above: Array, below: Array | float) -> Array:
    """NaN where the divisor is 0."""
    return above / np.where(below == 0, np.nan, below)


def spread(errors: Array) -> Array:
    """A standard deviation of errors that a few wild ones do not move, and that heavy tails widen."""
    away = np.sort(np.abs(errors), 0)
    return np.maximum(1.48 * quantile_of_sorted(away, 0.5), quantile_of_sorted(away, 0.85) / 1.44)


def correlation(first: Array, second: Array) -> Array:
    """Of each column with its counterpart, over the rows where both are present."""
    first, second = first + 0 * second, second + 0 * first
    first, second = first - mean(first), second - mean(second)
    return ratio(mean(first * second), np.sqrt(mean(first**2) * mean(second**2)))


def winsorized(values: Array, share: float) -> Array:
    ordered = np.sort(values, 0)
    return values.clip(quantile_of_sorted(ordered, share), quantile_of_sorted(ordered, 1 - share))


def longest_run(values: Array) -> tuple[Array, Array]:
    """For each column, the most consecutive rows with one value, and that value."""
    rows = np.arange(len(values), dtype=np.int32)[:, None]
    lengths = 1 + rows - np.maximum.accumulate(rows * (values != np.roll(values, 1, 0)))
    return lengths.max(0).astype(float), values[lengths.argmax(0), np.arange(values.shape[1])]
