"""Lagged copies of the columns, which let a model see how rows follow each other."""

from collections.abc import Sequence

import numpy as np

from eigenline.core import Array

_MOST_SERIAL = 0.998


def lagged_names(names: Sequence[str], lags: int) -> list[str]:
    """Return the names of the columns that `with_lags` makes: the originals, then "name (t-1)" and so on."""
    return [*names, *(f"{name} (t-{lag})" for lag in range(1, lags + 1) for name in names)]


def with_lags(values: Array, lags: int, earlier: Array | None = None) -> Array:
    """Return each row joined with the ``lags`` rows before it: rows by (lags + 1) * columns.

    With no ``earlier`` rows, the first stands in for them.
    """
    if not lags:
        return values
    known = values if earlier is None else np.vstack([earlier[-lags:], values])
    padded = np.vstack([np.repeat(known[:1], lags + len(values) - len(known), axis=0), known])
    return np.hstack([padded[lags - lag : len(padded) - lag] for lag in range(lags + 1)])


def serial_correlation(values: Array) -> Array:
    """Return, for each column, the lag-1 correlation of an AR(1) series whose mean wanders as much as the column's.

    A slow cause under white noise has a modest lag-1 correlation and a long memory, so later lags count too.
    """
    rows = len(values)
    if rows < 10:
        return np.zeros(values.shape[1])
    present = ~np.isnan(values)
    centred = np.where(present, values - np.nansum(values, 0) / np.maximum(present.sum(0), 1), 0)
    products = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * rows, axis=0)) ** 2, axis=0)[: max(rows // 4, 5)]
    lagged = products[1:] / np.maximum(products[0], 1e-300)
    first = np.clip(lagged[0] + (1 + 4 * lagged[0]) / rows, 0, _MOST_SERIAL)  # less its bias in a short series
    serial = lagged[0] > 3 / np.sqrt(rows)
    decay = lagged[1:4, serial].sum() / max(lagged[:3, serial].sum(), 1e-9) + 4 / rows
    by_decay = first / (1 - np.clip(np.maximum(decay * serial, first), 0, _MOST_SERIAL))
    by_sum = (lagged * np.cumprod(lagged > 0, axis=0)).sum(0) * serial
    memory = np.maximum(by_decay, by_sum)
    return memory / (1 + memory)
