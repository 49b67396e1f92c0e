"""Find the bulk of a table's rows, even where a third of them lie elsewhere together.

The method is ROBPCA (Hubert, Rousseeuw and Vanden Branden 2005, Technometrics 47, 64-79): start from the least outlying
rows, fit a subspace to them, and give the weight 0 to each row that is far from it or far out within it. Two parts are
from later work. Gaps are filled from the subspace, as in MacroPCA (Hubert, Rousseeuw and Van den Bossche 2019). And the
last cutoff holds the false discovery rate (Cerioli and Farcomeni 2011), so that a clean table keeps every row.
"""

import numpy as np
from attrs import frozen
from scipy.special import ndtri, stdtrit

from eigenline.core import Array, Mask
from eigenline.core.leading import leading_axes
from eigenline.core.sampling import evenly_spaced
from eigenline.core.threads import chunks

LEAST_ROWS = 12  # a smaller table is all bulk
_COVERAGE = 0.6  # the least share of the rows that the bulk holds
_MOST_ROWS, _ROWS_FOR_A_DIRECTION, _DIRECTIONS = 2000, 500, 100
_EXPLAINED, _MOST_COMPONENTS, _ROWS_FOR_A_COMPONENT = 0.8, 10, 10  # these set the size of the subspace
_CONCENTRATIONS, _REWEIGHTINGS, _WIDENINGS = 3, 2, 6  # numbers of steps
_TYPICAL, _FENCE = 2.5, 3.0  # standard deviations, within which a row shapes the subspace, and a value its own spread
_FALSE_DISCOVERIES = 0.001
_FREEDOM_OF_A_FEW = 20  # a few far rows are held to a t distribution, since clean tables too have long tails
_RIDGE = 0.01  # of a column's variance: a break in a relation counts only if it is large in the columns' units
_ORDINARY_STEP = 4.0  # spreads
_FURTHEST = 1e6  # spreads. Further cells count as this far, which keeps their squares in range


@frozen(eq=False)
class _Units:
    """Each column's robust centre and spread."""

    middle: Array
    spread: Array
    coarse: Mask  # the columns in which half of the rows or more have one value, such as indicators

    @classmethod
    def fit(cls, rows: Array) -> "_Units":
        """Return the medians, and the median absolute deviations among the cells that differ from them."""
        middle = _medians(rows)
        steps = np.abs(rows - middle)
        coarse = (steps == 0).sum(0) >= (steps > 0).sum(0)
        return cls(middle, _medians(np.where(steps > 0, steps, np.nan)) / ndtri(0.75), coarse)

    def scaled(self, values: Array) -> Array:
        """Return the rows in these units, with NaN for gaps. In a coarse column only a wild value is not 0."""
        scaled = (values - self.middle) / np.where(self.spread > 0, self.spread, np.inf)
        coarse = scaled[:, self.coarse]
        scaled[:, self.coarse] = np.where(np.abs(coarse) > _ORDINARY_STEP, coarse, 0)
        return scaled.clip(-_FURTHEST, _FURTHEST, out=scaled)


@frozen(eq=False)
class _Subspace:
    """The leading components of some scaled rows."""

    centre: Array
    axes: Array  # columns by components
    variances: Array
    noise: float  # the mean variance of the other directions
    rows: int

    @classmethod
    def fit(cls, rows: Array, components: int) -> "_Subspace":
        """Return the fewest that explain `_EXPLAINED` of these rows, and at most that many ``components``."""
        centred = rows - (centre := rows.mean(0))
        axes = leading_axes(centred, components)
        variances = (centred @ axes).var(0)
        total = np.vdot(centred, centred) / len(rows)
        needed = 1 + np.searchsorted(np.cumsum(variances), _EXPLAINED * total)
        axes, variances = axes[:, :needed], variances[:needed]
        left = (total - variances.sum()) / max(len(centre) - len(variances), 1)
        return cls(centre, axes, variances + _RIDGE, left + _RIDGE, len(rows))

    def filled(self, scaled: Array) -> Array:
        """Return the rows with each gap at what the rest of its row predicts."""
        gappy = np.flatnonzero(np.isnan(scaled.sum(1)))
        if not len(gappy):
            return scaled
        filled, seen, root = scaled.copy(), ~np.isnan(scaled[gappy]), self.axes * np.sqrt(self.variances)
        information = np.tensordot(seen, root[:, :, None] * root[:, None], 1) + self.noise * np.eye(root.shape[1])
        pull = np.where(seen, scaled[gappy] - self.centre, 0) @ root
        predicted = np.linalg.solve(information, pull[:, :, None])[:, :, 0] @ root.T + self.centre
        filled[gappy] = np.where(seen, scaled[gappy], predicted)
        return filled

    def distances(self, filled: Array, fitted: Mask | bool = False) -> Array:
        """Return 2 by rows: the cube roots, which are about normal, of the squared score and orthogonal distances.

        A row that was ``fitted`` drew the subspace towards itself, and its leverage says by how much.
        """
        centred = filled - self.centre
        squares = (centred @ self.axes) ** 2
        within, away = squares @ (1 / self.variances), np.einsum("ij,ij->i", centred, centred) - squares.sum(1)
        leverage = (1 + within) / (self.rows + 1)
        shrunk = np.maximum(1 - leverage, 1 / self.rows)
        within /= np.where(fitted, shrunk, 1)
        away /= np.where(fitted, shrunk, 1 + leverage)
        return np.cbrt(np.array([within, away.clip(0)]))


@frozen(eq=False)
class Bulk:
    """Where most of a table's rows lie. Whether a row is in it depends on that row alone, and on no column's unit."""

    units: _Units
    subspace: _Subspace
    limits: Array  # of the two distances, as a column

    @classmethod
    def fit(cls, sample: Array, table_rows: int = 0) -> "Bulk":
        """Return the bulk of a sample (rows by columns, NaN for gaps) that stands for a table of ``table_rows``.

        Rows are picked by their place, so the caller puts them in an order that their content decides.
        """
        units = _Units.fit(rows := evenly_spaced(sample, _MOST_ROWS))
        scaled = units.scaled(rows)
        filled, measured = np.nan_to_num(scaled), int((~units.coarse).sum())
        components = max(min(_MOST_COMPONENTS, measured - 1, len(scaled) // _ROWS_FOR_A_COMPONENT), 1)
        if len(sample) < LEAST_ROWS:
            return cls(units, _Subspace.fit(filled, 1), np.full((2, 1), np.inf))
        outlyingness = _outlyingness(filled)
        # First the least outlying rows alone are fitted, again and again, and then all that prove typical.
        for cutoff in [-np.inf] * _CONCENTRATIONS + [_TYPICAL] * _REWEIGHTINGS:
            typical = outlyingness <= max(cutoff, _covering(outlyingness))
            subspace = _Subspace.fit(filled[typical], components)
            distances = subspace.distances(filled := subspace.filled(scaled), typical)
            usual, deviation = _usual(distances)
            outlyingness = ((distances - usual) / deviation).max(0)
        cutoff = max(_last_cutoff(outlyingness, max(table_rows, len(sample))), _covering(outlyingness))
        return cls(units, subspace, usual + cutoff * deviation)

    def holds(self, values: Array) -> Mask:
        """Return, for each row, whether it is in the bulk."""
        inside = np.empty(len(values), bool)
        for rows in chunks(*values.shape):
            distances = self.subspace.distances(self.subspace.filled(self.units.scaled(values[rows])))
            inside[rows] = (distances <= self.limits).all(0)
        return inside


def _medians(rows: Array) -> Array:
    """Return each column's lower median, without its gaps; 0 for an empty one."""
    middle = np.maximum((~np.isnan(rows)).sum(0) - 1, 0) // 2
    return np.nan_to_num(np.take_along_axis(np.sort(rows, 0), middle[None], 0)[0])


def _covering(outlyingness: Array) -> float:
    """Return a level that `_COVERAGE` of the rows do not pass, even if rounding parts some that are equal."""
    return float(np.sort(outlyingness)[int(_COVERAGE * len(outlyingness))]) + 1e-6


def _outlyingness(rows: Array) -> Array:
    """Return how far out each row is in its worst direction (Stahel and Donoho).

    The directions go through pairs of rows, and along the axes of the rows' directions from the middle. A group of
    outliers that could turn a component lies along one of those.
    """
    signs = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    first, second = np.random.default_rng(0).integers(len(rows), size=(2, _DIRECTIONS))
    directions = np.vstack([rows[first] - rows[second], leading_axes(signs, _MOST_COMPONENTS).T])
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-9)
    usual, deviation = _usual(directions @ evenly_spaced(rows, _ROWS_FOR_A_DIRECTION).T)
    return np.asarray(np.abs((directions / deviation) @ rows.T - usual / deviation).max(0))


def _usual(values: Array) -> tuple[Array, Array]:
    """Return the mean and standard deviation of each row of ``values``, as columns.

    They are of the values near the median at first, and then of all that those show to be no outliers.
    """
    middle = np.sort(values)[:, [values.shape[1] // 2]]
    centred = values - middle
    squares = centred**2
    typical = squares <= np.sort(squares)[:, [int(_COVERAGE * values.shape[1])]] + 1e-9
    for _ in range(_WIDENINGS):
        weights = typical / typical.sum(1, keepdims=True)
        mean = np.vecdot(weights, centred)[:, None]
        deviation = np.sqrt(np.vecdot(weights, squares)[:, None] - mean**2 + _RIDGE)
        typical = (centred >= mean - _FENCE * deviation) & (centred <= mean + _FENCE * deviation)
    return middle + mean, deviation


def _last_cutoff(outlyingness: Array, table_rows: int) -> float:
    """Return Benjamini and Hochberg's cutoff: the more rows are far out, the less far each need be."""
    rows = len(outlyingness)
    shares = np.append(1 / table_rows, np.arange(1, rows + 1) / rows)
    freedom = np.minimum(np.maximum(2 * rows * shares, _FREEDOM_OF_A_FEW), rows / 2)
    cutoffs = -stdtrit(freedom, _FALSE_DISCOVERIES * shares)
    beyond = np.flatnonzero(np.sort(outlyingness)[::-1] > cutoffs[1:])
    return float(cutoffs[1 + beyond[-1] if len(beyond) else 0])
