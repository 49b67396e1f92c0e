"""Lagged copies of the columns, which let a model see how rows follow each other."""

from collections.abc import Sequence

import numpy as np

from eigenline.core import Array


def lagged_names(names: Sequence[str], lags: int) -> list[str]:
    return [*names, *(f"{name} (t-{lag})" for lag in range(1, lags + 1) for name in names)]


def with_lags(values: Array, lags: int, earlier: Array | None = None) -> Array:
    """Each row followed by the ``lags`` rows before it. With no ``earlier`` rows, the first stands in for them."""
    if not lags:
        return values
    known = values if earlier is None else np.vstack([earlier[-lags:], values])
    padded = np.vstack([np.repeat(known[:1], lags + len(values) - len(known), axis=0), known])
    return np.hstack([padded[lags - lag : len(padded) - lag] for lag in range(lags + 1)])


def serial_correlation(values: Array) -> Array:
    """Each column's correlation with the row before, corrected for its downward bias in short series."""
    rows = len(values)
    if rows < 10:
        return np.zeros(values.shape[1])
    present = ~np.isnan(values)
    centred = np.where(present, values - np.nansum(values, 0) / np.maximum(present.sum(0), 1), 0)
    plain = (centred[1:] * centred[:-1]).sum(0) / np.maximum((centred**2).sum(0), 1e-300)
    return np.clip(plain + (1 + 4 * plain) / rows, 0, 0.998)
