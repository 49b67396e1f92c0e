"""Count the factors that are detectable once each column's own noise is divided out.

Standardizing gives every column a different noise level, and a dominant factor shrinks the rest. Fitting a factor
model and whitening by its uniquenesses undoes both, after which noise has a known largest eigenvalue.
"""

import numpy as np
from attrs import frozen

from eigenline.core import Array
from eigenline.core.threads import one_blas_thread

_LEAST_UNIQUENESS = 0.005
_MOST_COLUMNS_ONE_BY_ONE = 120
_MOST_ROUNDS, _MOST_DOUBTS = 9, 2
_DETECT, _LENIENT = 2.0234, -0.5923  # the Tracy-Widom law's upper 1% and 30% points
_SMALL, _LARGE = 60, 200


@frozen(eq=False)
class Correlations:
    """A correlation matrix, or for a wide table a root of it: rows whose scatter it is."""

    matrix: Array
    is_root: bool
    rows: int

    @property
    def columns(self) -> int:
        return self.matrix.shape[1]

    def quantile(self, factors: int, strict: float) -> float:
        """How demanding a test is. A small table's tests mostly miss, so they ease once it has shown a factor.

        The first factor always meets the 1% level, which keeps structure from being found in pure noise.
        """
        eased = _LENIENT if factors else _DETECT
        return float(np.interp(max(self.rows, self.columns), [_SMALL, _LARGE], [eased, strict]))

    def whitened(self, uniqueness: Array, factors: int) -> tuple[Array, Array]:
        """The spectrum with each column's noise divided out, and the uniquenesses that its first factors leave."""
        noise = np.sqrt(uniqueness)
        scaled = self.matrix / (noise if self.is_root else np.outer(noise, noise))
        square = scaled @ scaled.T if self.is_root else scaled
        if factors:
            values, vectors = np.linalg.eigh(square)
            values, vectors = values[::-1], vectors[:, ::-1][:, :factors]
            if self.is_root:
                vectors = scaled.T @ vectors / np.sqrt(np.maximum(values[:factors], 1e-300))
            common = uniqueness * (vectors**2 @ np.maximum(values[:factors] - 1, 0))
            uniqueness = np.maximum(1 - common, _LEAST_UNIQUENESS)
        else:
            values = np.linalg.eigvalsh(square)[::-1]
        return np.pad(values, (0, max(self.columns - len(values), 0)))[: self.columns], uniqueness


def freedom(columns: int, factors: int) -> int:
    """Twice the degrees of freedom that a factor model leaves."""
    return (columns - factors) ** 2 - columns - factors


def noise_edge(rows: float, columns: int, factors: int, quantile: float) -> float:
    """How large noise can make the next whitened eigenvalue. The fitted uniquenesses cost about one column."""
    left = columns - factors
    a, b = np.sqrt(max(rows - 0.5, 0.5)), np.sqrt(max(left - columns / left - 0.5, 0.5))
    return float(((a + b) ** 2 + quantile * (a + b) * (1 / a + 1 / b) ** (1 / 3)) / max(rows, 1))


def leftovers(table: Correlations, plain: Array) -> list[Array]:
    """Item j is the whitened spectrum left after j factors, up to the first that holds nothing detectable."""
    if table.columns > _MOST_COLUMNS_ONE_BY_ONE and (table.rows > _MOST_COLUMNS_ONE_BY_ONE or table.columns > 500):
        return _in_strides(table, plain)
    with one_blas_thread():
        return _one_by_one(table, plain)


def _detects(table: Correlations, factors: int, largest: float) -> bool:
    if freedom(table.columns, factors) <= 0 or factors >= table.rows - 2:
        return False
    return largest > noise_edge(table.rows - 1 - factors, table.columns, factors, table.quantile(factors, _DETECT))


def _one_by_one(table: Correlations, plain: Array) -> list[Array]:
    found, uniqueness = [plain], np.ones(table.columns)
    while _detects(table, len(found) - 1, found[-1][0]):
        factors = len(found)
        for _ in range(60 if factors <= 30 else 6):
            before, (values, uniqueness) = uniqueness, table.whitened(uniqueness, factors)
            if np.abs(np.log(uniqueness / before)).max() < 2e-3:
                break
        found.append(values[factors:])
    return found


def _in_strides(table: Correlations, plain: Array) -> list[Array]:
    """With many columns one factor more hardly changes the noise's pattern, so one fit serves all the counts."""
    uniqueness, found = np.ones(table.columns), _peel(table, plain)
    for round_ in range(_MOST_ROUNDS if len(found) > 1 else 0):
        # The first count is inflated by unequal noise, and a factor fitted to that noise would confirm itself.
        factors = max(len(found) // 2 if round_ < 2 else len(found) - 1, 1)
        before, (values, uniqueness) = uniqueness, table.whitened(uniqueness, factors)
        found = _peel(table, values)
        if len(found) - 1 == factors and np.abs(np.log(uniqueness / before)).max() < 0.02:
            break
    for _ in range(_MOST_DOUBTS):
        # The last factor counts only if it still shows when the noise is estimated without it.
        if len(found) < 3 or found[-2][0] > 2 * found[-1][0]:
            break
        uniqueness = table.whitened(uniqueness, len(found) - 2)[1]
        again = _peel(table, table.whitened(table.whitened(uniqueness, len(found) - 2)[1], 0)[0])
        if len(again) >= len(found):
            break
        found = again
    return found


def _peel(table: Correlations, values: Array) -> list[Array]:
    found: list[Array] = []
    while not found or _detects(table, len(found) - 1, found[-1][0]):
        rest = values[len(found) :]
        found.append(rest / max(rest.mean(), 1e-9 * values[0]))
    return found
