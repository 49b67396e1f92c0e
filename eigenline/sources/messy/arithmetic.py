"""What a row's numbers say about its being a sum or a statistic of other rows, and not so by chance."""

import warnings

import numpy as np

from eigenline.core import Array, Mask

ROUNDING = 5e-3
_SURE_DIGITS = 6  # that agree: a coincidence of about one in a million
_LEAST_FOR_A_MEAN, _SHORTEST_RUN, _USUAL_RUN = 8, 3, 100
_TOWERING = 1.5  # a sum, against the largest of its terms


def agree(found: Array, expected: Array, tolerance: float) -> np.ndarray:
    return np.abs(found - expected) <= tolerance * np.abs(expected)


def sums_and_counts(values: Array) -> tuple[Array, Array]:
    """Of each column, gaps aside."""
    with np.errstate(invalid="ignore", over="ignore"):
        sums, present = values.sum(0), np.full(values.shape[1], float(len(values)))
        gappy = np.flatnonzero(np.isnan(sums))
        sums[gappy], present[gappy] = np.nansum(values[:, gappy], 0), (~np.isnan(values[:, gappy])).sum(0)
    return sums, present


def at_the_mean(row: Array, means: Array, others: Array) -> Mask:
    """Where rows differ little, any of them is near the mean, so their spread bounds the rounding too."""
    return agree(row, means, ROUNDING) & (np.abs(row - means) < _reach(others, means) / 100)


def is_surely_the_mean(row: Array, means: Array, others: Array) -> bool:
    """Every cell is its column's mean, to more digits than an ordinary row would hit."""
    present = ~np.isnan(row)
    if len(others) < _LEAST_FOR_A_MEAN or not _rounds_to(row, means)[present].all() or (others == row).all(1).any():
        return False
    digits = np.log10(np.maximum(_reach(others, means) / _last_place(row), 1))
    return bool(digits[present & (row != 0) & (digits > 1)].sum() >= _SURE_DIGITS)


def is_statistic(name: str, row: Array, others: Array) -> bool:
    """Whether the row is that statistic of nearly every column."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # an empty column has none of these
        low, median, high = np.nanquantile(others, [0, 0.5, 1], axis=0)
        count, spread = (~np.isnan(others)).sum(0), np.nanstd(others, 0, ddof=1)
        spreads = [spread, spread**2, spread / count**0.5, np.nanstd(others, 0), high - low]
    known = {"least": [low], "median": [median], "most": [high], "count": [count], "spread": spreads}[name]
    return any(_rounds_to(row, each).sum() >= max(0.8 * (~np.isnan(row)).sum(), 1) for each in known)


def sums_a_run(row: Array, neighbours: Array) -> bool:
    """Whether a third of the columns are about the sums of the same nearest rows."""
    telling = (np.abs(row) >= 20) | (row % 1 != 0)  # small whole numbers add up by chance
    return bool(((_run_sums(row, neighbours, 1e-3) & telling).sum(1) >= max(2, len(row) / 3)).any())


def surely_sums_a_run(row: Array, neighbours: Array, grain: Array) -> bool:
    """The same for a row whose name gives no hint: in fewer columns if need be, but to many digits.

    A quantity times a price has no more digits than the quantity: hence each column's ``grain``, and columns that
    are in proportion count once.
    """
    agreeing = _run_sums(row, neighbours, 1e-5)
    for run in np.flatnonzero(agreeing.sum(1) > 1):
        columns = np.flatnonzero(agreeing[run])
        shares = np.nan_to_num(neighbours[: run + _SHORTEST_RUN, columns] / row[columns]).T
        alike = np.abs(shares[:, None] - shares).sum(2) < 0.01
        own = columns[~np.tril(alike, -1).any(1)]
        if np.clip(np.log10(np.abs(row[own]) / grain[own]) - 0.7, 0, 4).sum() >= _SURE_DIGITS:
            return True
    return False


def grain_of(values: Array) -> Array:
    """The smallest step between two values of each column."""
    steps = np.diff(np.sort(values, 0), axis=0)
    return np.where(steps > 0, steps, np.inf).min(0, initial=np.inf)


def _run_sums(row: Array, neighbours: Array, tolerance: float) -> np.ndarray:
    """For each run of the nearest rows, the columns in which it adds up to the row."""
    near = neighbours[:_USUAL_RUN]
    if (np.abs(row) > _TOWERING * np.fmax.reduce(np.abs(near), initial=0)).sum() < 2:  # then no longer run can do
        neighbours = near
    towering = np.abs(row) > _TOWERING * np.fmax.accumulate(np.abs(neighbours), 0)
    return (agree(row, np.nancumsum(neighbours, 0), tolerance) & towering)[_SHORTEST_RUN - 1 :]


def _reach(others: Array, means: Array) -> Array:
    return np.fmax.reduce(np.abs(others - means), initial=0)


def _rounds_to(row: Array, expected: Array) -> Mask:
    return np.abs(row - expected) <= 0.501 * _last_place(row)


def _last_place(row: Array) -> Array:
    """0.1 for 59.3, and 1 for any whole number."""
    places = np.maximum(1e-8, 1e-12 * np.abs(row))
    for decimals in range(7, -1, -1):
        places = np.where(row.round(decimals) == row, 10.0**-decimals, places)
    return places
