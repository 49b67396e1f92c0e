"""Blame for a row with the wrong level of a category. Its indicators sum to 1, so none can be repaired alone."""

import numpy as np

from eigenline.core import Array, Indices
from eigenline.core.outliers.detector import QuadraticForm
from eigenline.core.scaling import Scaling


def blame_with_levels(index: QuadraticForm, scaling: Scaling, scaled: Array, normal: float) -> tuple[Indices, Array]:
    """Return the blamed columns and their expected values, as `QuadraticForm.blame` does.

    If changing a row's level mends it better than changing any one column, the level that it has is named first.
    """
    blamed, expected = index.blame(scaled, normal)
    levels = scaling.coding.indicators
    if not len(levels):
        return blamed, expected
    pull, steps = index.times(scaled), 1 / scaling.scale[levels]
    picked = index.loadings[levels] * steps[:, None]
    form = (picked * index.weights) @ picked.T + np.diag(index.outside * steps**2)
    slopes, present = pull[:, levels] * steps, scaling.undo(scaled)[:, levels] > 0.99
    best = (pull**2 / index.diagonal).max(1)
    wrong, right = np.full((2, len(scaled)), -1)
    for level in np.flatnonzero(present.any(0)):
        rows = np.flatnonzero(present[:, level])
        # A level of another category would break both sums, and gain nothing.
        gains = 2 * (slopes[rows, level, None] - slopes[rows] + form[level]) - form[level, level] - np.diag(form)
        better = gains.max(1) > best[rows]
        rows, gains = rows[better], gains[better]
        best[rows], wrong[rows], right[rows] = gains.max(1), level, gains.argmax(1)

    rows = np.flatnonzero(wrong >= 0)
    mended, positions = scaled[rows], np.arange(len(rows))
    mended[positions, levels[wrong[rows]]] -= steps[wrong[rows]]
    mended[positions, levels[right[rows]]] += steps[right[rows]]
    further, their_values = index.blame(mended, normal)
    still_odd = (index.of(mended) > normal)[:, None]
    blamed[rows] = np.column_stack([levels[wrong[rows]], np.where(still_odd, further[:, :-1], -1)])
    expected[rows, 0] = mended[positions, levels[wrong[rows]]]
    expected[rows, 1:] = np.where(still_odd, their_values[:, :-1], np.nan)
    return blamed, expected
