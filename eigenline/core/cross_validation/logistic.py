"""Logistic regression on the first 1, 2, 3, ... columns, as one warm-started path.

The objective is scikit-learn's default: the summed log loss plus half the squared weights, intercepts excepted.
Each fit starts from the one before, and runs L-BFGS with an earlier fit's Hessian as its preconditioner.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import lapack

from eigenline.core import AnyArray, Array, Indices
from eigenline.core.threads import chunks

# The fall in log loss, for each row and each weight, that another step would bring. Chance alone gives every weight
# half a unit over all rows, which is thousands of times as much.
_TOLERANCE = 1e-8
_ROWS_FOR_A_COLUMN = 4  # at least, in each class's Hessian
_LEAST_VARIANCE = 0.01  # within the classes, of a column of unit size
_LOOK_AHEAD = 6  # columns that a Hessian covers beyond the current ones
_SLOW = 14  # steps, after which the Hessian is stale
_MANY_ROWS = 10_000
_TRUSTED = 1e-4  # of the loss: a step that promises less is taken with no pass over the rows to check it


def log_probabilities(logits: Array) -> Array:
    """Return log-probabilities (classes by rows) from logits, of which two classes have a single row."""
    if len(logits) == 1:
        against = -np.maximum(logits, 0) - np.log1p(np.exp(-np.abs(logits)))
        return np.vstack([against, against + logits])
    shifted = logits - logits.max(0)
    return shifted - np.log(np.exp(shifted).sum(0))


def fit_path(
    features: Array, codes: Indices, classes: int, sizes: Sequence[int], counts: Array | None = None
) -> Iterator[Array]:
    """Yield, for each rising size, the weights (intercept first, by outputs) on that many leading columns.

    ``counts`` is how much each row counts, if not once.
    """
    problem = _Problem(features, codes, classes, counts)
    start = _discriminant(problem.design[1], codes, counts) if sizes[0] else np.log([np.bincount(codes, counts)])
    weights = start[:, 1:] - start[:, :1] if classes == 2 else start - start.mean(1, keepdims=True)
    fitted = problem.evaluate(weights)
    slope, hessian, steps = np.empty((0, weights.shape[1])), None, 0
    for size in sizes:
        weights = np.vstack([weights, np.zeros((size + 1 - len(weights), weights.shape[1]))])
        slope = np.vstack([slope, problem.gradient(weights, fitted[1], len(slope))])
        if hessian is None or hessian.columns <= size or steps > _SLOW:
            hessian = _Hessian(problem, size + 1 + _LOOK_AHEAD, fitted[1])
        for _ in range(20):
            weights, fitted, slope, steps, remainder = _descend(problem, weights, fitted, slope, hessian)
            if remainder is not None:
                break
            hessian = _Hessian(problem, size + 1 + _LOOK_AHEAD, fitted[1])
        ahead = remainder if problem.trusts_last_step and remainder is not None else 0
        yield (weights - ahead) / problem.unit[: size + 1]


def _discriminant(column: Array, codes: Indices, counts: Array | None) -> Array:
    """Return each class's intercept and slope (2 by classes) if the column were normal in each, as a place to start."""
    sizes = np.bincount(codes, counts)
    means = np.bincount(codes, column if counts is None else column * counts) / sizes
    within = np.var(column - means[codes]) + _LEAST_VARIANCE
    return np.array([np.log(sizes) - means**2 / (2 * within), means / within])


class _Problem:
    """Columns of unit size in single precision, which halves the work. Sums and weights stay in double."""

    def __init__(self, features: Array, codes: Indices, classes: int, counts: Array | None) -> None:
        self.counts = np.ones(len(codes), np.float32) if counts is None else counts.astype(np.float32)
        sizes = np.sqrt(np.einsum("ij,ij->j", features, features) / len(codes))
        self.unit = np.append(1, np.where(sizes > 1e-100, sizes, 1))[:, None]
        self.penalty = np.vstack([[0], self.unit[1:] ** -2])
        self.design = np.ones((len(self.unit), len(codes)), np.float32)  # transposed, so that a prefix is contiguous
        for rows in chunks(*features.shape):
            self.design[1:, rows] = (features[rows] / self.unit[1:, 0]).T
        # Of two classes the first has no output, and the logit 0.
        self.rows_with_output = np.flatnonzero(codes) if classes == 2 else np.arange(len(codes))
        self.own_cells = self.rows_with_output if classes == 2 else codes * len(codes) + self.rows_with_output
        self.tolerance = len(codes) * _TOLERANCE
        # With two classes the Hessian is whole, and with many rows a small step hardly changes it.
        self.trusts_last_step = classes == 2 and len(codes) >= _MANY_ROWS

    def evaluate(self, weights: Array) -> tuple[float, Array]:
        """Return the objective, and each probability less the truth, times its row's count (outputs by rows)."""
        cells: AnyArray = weights.T.astype(np.float32) @ self.design[: len(weights)]  # the logits, and then reused
        largest = np.maximum(cells[0], 0) if len(cells) == 1 else cells.max(0)
        of_truth = -largest
        of_truth[self.rows_with_output] += cells.take(self.own_cells)
        cells -= largest
        np.exp(np.maximum(cells, -60, out=cells), out=cells)  # below that, single precision turns slow
        total = cells.sum(0)
        if len(cells) == 1:
            total += np.exp(-np.minimum(largest, 60))
        loss = ((np.log(total) - of_truth) * self.counts).sum(dtype=np.float64)
        cells *= self.counts / total
        cells.ravel()[self.own_cells] -= self.counts[self.rows_with_output]
        return float(loss + np.vdot(weights * self.penalty[: len(weights)], weights) / 2), cells

    def gradient(self, weights: Array, errors: Array, start: int = 0) -> Array:
        """Return the objective's slope for the weights from ``start`` on, from the errors of `evaluate`."""
        wanted = slice(start, len(weights))
        return self.design[wanted] @ errors.T + self.penalty[wanted] * weights[wanted]


class _Hessian:
    """An inverse Cholesky factor for each class; the terms between classes would cost more than they save.

    A leading block of such a factor is the inverse factor of that block, so one serves many sizes.
    """

    def __init__(self, problem: _Problem, columns: int, errors: Array) -> None:
        rows, misses = np.ascontiguousarray(problem.design[:columns].T), np.abs(errors)
        self.columns, outputs = rows.shape[1], len(errors)
        # Rows are drawn in proportion to their curvature. With many classes, few rows have any in each.
        draws = max(_MANY_ROWS // outputs, _ROWS_FOR_A_COLUMN * self.columns)
        cumulative = np.cumsum(np.maximum(misses * (1 - misses / problem.counts), 1e-12), axis=1)
        midpoints, diagonal = (np.arange(draws, dtype=np.float32) + 0.5) / draws, np.arange(self.columns)
        self.factors = np.empty((outputs, self.columns, self.columns), np.float32)
        for output, sums in enumerate(cumulative):
            drawn = rows[np.searchsorted(sums, midpoints * sums[-1])]
            block = (drawn.T @ drawn).astype(np.float64) * (sums[-1] / draws)
            block[diagonal, diagonal] += problem.penalty[diagonal, 0] + 1e-4 * block.diagonal() + 1e-9
            self.factors[output] = lapack.dtrtri(lapack.dpotrf(block, lower=1)[0], lower=1)[0]

    def solve(self, slope: Array) -> Array:
        """Return the Newton step for this slope (weights by outputs)."""
        factors = self.factors[:, : len(slope), : len(slope)]
        whitened = factors @ slope.T[:, :, None].astype(np.float32)
        step = (whitened.transpose(0, 2, 1) @ factors)[:, 0].T.astype(np.float64)
        # Adding the same to every class changes no probability, and the best weights add up to zero.
        return step - step.sum(1, keepdims=True) / step.shape[1] if slope.shape[1] > 1 else step


def _descend(
    problem: _Problem, weights: Array, fitted: tuple[float, Array], slope: Array, hessian: _Hessian
) -> tuple[Array, tuple[float, Array], Array, int, Array | None]:
    """Return the weights, fit and gradient that L-BFGS reached, its number of steps, and the last step.

    That is the step too small to take, or None if it has not converged yet.
    """
    history: list[tuple[Array, Array, float]] = []
    for steps in range(3 * _SLOW):
        direction = _quasi_newton(slope, history, hessian)
        promised = float(np.vdot(slope, direction))
        if promised < 2 * max(problem.tolerance * weights.size, _TRUSTED * fitted[0] * problem.trusts_last_step):
            return weights, fitted, slope, steps, direction
        length = 1.0
        while (trial := problem.evaluate(weights - length * direction))[0] > fitted[0] - 1e-4 * length * promised:
            if (length := length / 3) < 1e-8:
                return weights, fitted, slope, steps, np.zeros_like(weights)
        move = -length * direction
        weights, fitted, before = weights + move, trial, slope
        slope = problem.gradient(weights, fitted[1])
        if (bend := float(np.vdot(move, slope - before))) > 0:
            history = [*history[-5:], (move, slope - before, bend)]
    return weights, fitted, slope, 3 * _SLOW, None


def _quasi_newton(slope: Array, history: list[tuple[Array, Array, float]], hessian: _Hessian) -> Array:
    amounts = []
    for move, change, bend in reversed(history):
        amounts.append(np.vdot(move, slope) / bend)
        slope = slope - amounts[-1] * change
    direction = hessian.solve(slope)
    for (move, change, bend), amount in zip(history, reversed(amounts), strict=True):
        direction = direction + (amount - np.vdot(change, direction) / bend) * move
    return direction
