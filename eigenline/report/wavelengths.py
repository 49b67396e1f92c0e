"""Columns that are the points of one curve, as a spectrum's are."""

import re
from collections import defaultdict
from functools import lru_cache

import numpy as np

from eigenline.core import Array, Indices
from eigenline.core.sampling import evenly_spaced
from eigenline.model.model import Model

_NUMBER = re.compile(r"(.*?)(\d+(?:[.,]\d+)?)(\D*)")
_LEAST_POINTS, _SMOOTH = 20, 0.9  # the usual correlation of neighbours
_MOST_COMPARED = 1000


def wavelengths(model: Model) -> tuple[Indices, Array] | None:
    """Return the curve's feature positions and the number in each one's name, rising; None if there is no curve."""
    at, numbers = _numbered(tuple(model.columns.features))
    if len(at) < _LEAST_POINTS or model.columns.lags:
        return None
    spectrum = model.spectrum
    starts = evenly_spaced(np.arange(len(at)), _MOST_COMPARED)

    def apart(step: int) -> float:
        pairs = at[np.add.outer([0, step], starts[starts + step < len(at)])]
        rows = spectrum.loadings[pairs, :50] * np.sqrt(spectrum.eigenvalues[: min(spectrum.loadings.shape[1], 50)])
        rows /= np.maximum(np.linalg.norm(rows, axis=2, keepdims=True), 1e-300)
        return float(np.median(1 - (rows[0] * rows[1]).sum(1)))

    # Items that all measure one thing are alike too, but no more so for being neighbours.
    return (at, numbers) if apart(1) < min(1 - _SMOOTH, apart(len(at) // 4) / 3) else None


@lru_cache(1)
def _numbered(names: tuple[str, ...]) -> tuple[Indices, Array]:
    """Return the positions and numbers of the largest set of names that differ only in a number."""
    families: dict[tuple[str, str], dict[float, int]] = defaultdict(dict)
    for at, name in enumerate(names):
        if found := _NUMBER.fullmatch(name.removesuffix("-1") if name.endswith("cm-1") else name):
            families[found[1], found[3]][float(found[2].replace(",", "."))] = at
    family = sorted(max(families.values(), key=len, default={}).items())
    return np.array([at for _, at in family], np.intp), np.array([number for number, _ in family])
