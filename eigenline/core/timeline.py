"""Where some rows stand in time: which row is before which, and what a slow curve through the times explains."""

from functools import cached_property

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices

_MOST_DEGREE, _TIMES_FOR_A_DEGREE = 4, 6
_LEAST_REPEATED = 0.25  # of a panel's rows. With two periods it is half


def is_panel(distinct_ids: int, rows: int) -> bool:
    """Return whether ids come back often enough to name series. A few repeats among names of rows are slips."""
    return rows - distinct_ids >= _LEAST_REPEATED * rows


@frozen(eq=False)
class Timeline:
    """Each row's time, and the number of its series. A panel has one series for each id, and any other table one."""

    times: Array
    series: Indices
    is_dated: bool = False  # whether the times are known to be seconds since 1970

    @cached_property
    def order(self) -> Indices:
        """Return the rows' positions series by series, and in time order within each."""
        return np.lexsort((self.times, self.series))

    @cached_property
    def steps(self) -> tuple[Indices, Indices]:
        """Return the rows that another follows in their series, and the rows that follow them."""
        earlier, later = self.order[:-1], self.order[1:]
        continues = self.series[earlier] == self.series[later]
        return earlier[continues], later[continues]

    @property
    def ties(self) -> Indices:
        """Return the rows that have the time of the row before them in their series."""
        earlier, later = self.steps
        return later[self.times[earlier] == self.times[later]]

    @property
    def series_count(self) -> int:
        """Return the number of series."""
        return len(self.times) - len(self.steps[0])

    def slow_curve(self, centred: Array) -> Array:
        """Return the polynomial in time that fits each centred column best. It has up to three turns."""
        return np.asarray(self._curves @ (self._curves.T @ centred))

    @cached_property
    def _curves(self) -> Array:
        """Return orthonormal polynomials in the times' ranks, so that neither a weekend nor a long pause counts."""
        distinct, ranks = np.unique(self.times, return_inverse=True)
        degree = min(_MOST_DEGREE, len(distinct) // _TIMES_FOR_A_DEGREE)
        return np.linalg.qr(np.polynomial.legendre.legvander(2 * ranks / len(distinct) - 1, degree))[0]
