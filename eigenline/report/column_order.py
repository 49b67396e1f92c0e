"""Columns whose order in the table means something, as that of maturities, hours or age bands does."""

import numpy as np

from eigenline.model.model import Model

_LEAST_COLUMNS, _MOST_COLUMNS = 5, 200
_FALLING = 0.85  # of the steps. Columns in no order have a half


def are_in_order(model: Model) -> bool:
    """Return whether each column's correlations fall, step by step, with the distance to the other column."""
    spectrum, columns = model.spectrum, model.columns
    if not _LEAST_COLUMNS <= spectrum.columns <= _MOST_COLUMNS or columns.level_groups or columns.lags:
        return False
    root = spectrum.root
    root /= np.maximum(np.linalg.norm(root, axis=1, keepdims=True), 1e-300)
    rises = np.diff(root @ root.T, axis=1) > 0  # from each column to the next
    row, step = np.indices(rises.shape)
    falls_outwards = np.where(step < row, rises, ~rises)[(step < row - 1) | (step > row)]
    return bool(falls_outwards.mean() >= _FALLING)
