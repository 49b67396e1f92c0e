"""Logistic regression on the first 1, 2, 3, ... columns, as one warm-started path.

The objective is scikit-learn's default: the summed log loss plus half the squared weights, intercepts excepted.
Each fit starts from the one before, and runs L-BFGS with an earlier fit's Hessian as its preconditioner.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import lapack

from eigenline.core import Array, Indices

# The fall in log loss for each row that another step would bring. Many rows settle a score with a rougher fit.
_TOLERANCE, _TOLERANCE_WITH_MANY_ROWS = 1e-8, 1e-6
_LOOK_AHEAD = 12  # columns that a Hessian covers beyond the current ones
_SLOW = 9  # steps, after which the Hessian is stale
_MANY_ROWS = 10_000


def log_probabilities(logits: Array) -> Array:
    """From logits (classes by rows; one row of them for two classes)."""
    if len(logits) == 1:
        against = -np.maximum(logits, 0) - np.log1p(np.exp(-np.abs(logits)))
        return np.vstack([against, against + logits])
    shifted = logits - logits.max(0)
    return shifted - np.log(np.exp(shifted).sum(0))


def fit_path(features: Array, codes: Indices, classes: int, sizes: Sequence[int]) -> Iterator[Array]:
    """For each rising size, the weights (intercept first, by outputs) on that many leading columns."""
    problem = _Problem(features, codes, classes)
    shares = np.log(np.bincount(codes, minlength=classes))
    weights = (shares[1:] - shares[0] if classes == 2 else shares - shares.mean())[None, :]
    fitted = problem.evaluate(weights)
    hessian, steps = None, 0
    for size in sizes:
        weights = np.pad(weights, ((0, size + 1 - len(weights)), (0, 0)))
        if hessian is None or hessian.columns <= size or steps > _SLOW:
            hessian = _Hessian(problem.design[: size + 1 + _LOOK_AHEAD], fitted[1])
        for _ in range(20):
            weights, fitted, steps, done = _descend(problem, weights, fitted, hessian)
            if done:
                break
            hessian = _Hessian(problem.design[: size + 1 + _LOOK_AHEAD], fitted[1])
        yield weights


class _Problem:
    def __init__(self, features: Array, codes: Indices, classes: int) -> None:
        self.design = np.empty((features.shape[1] + 1, len(features)))  # transposed, so that a prefix is contiguous
        self.design[0], self.design[1:] = 1, features.T
        self.tolerance = len(codes) * (_TOLERANCE if len(codes) < _MANY_ROWS else _TOLERANCE_WITH_MANY_ROWS)
        truth = (codes == np.arange(classes)[:, None]).astype(np.float64)
        self.observed = self.design @ (truth[1:] if classes == 2 else truth).T

    def evaluate(self, weights: Array) -> tuple[float, Array]:
        """The objective, and the probabilities (outputs by rows)."""
        logits = weights.T @ self.design[: len(weights)]
        if len(logits) == 1:
            odds = np.exp(np.minimum(logits, 40))
            total = 1 + odds
            normalizer = np.log(total).sum() + np.maximum(logits - 40, 0).sum()
        else:
            largest = logits.max(0)
            odds = np.exp(logits - largest)
            total = odds.sum(0)
            normalizer = np.log(total).sum() + largest.sum()
        loss = normalizer - np.vdot(weights, self.observed[: len(weights)]) + np.vdot(weights[1:], weights[1:]) / 2
        return float(loss), odds / total

    def gradient(self, weights: Array, probabilities: Array) -> Array:
        slope = self.design[: len(weights)] @ probabilities.T - self.observed[: len(weights)]
        slope[1:] += weights[1:]
        return slope


class _Hessian:
    """An inverse Cholesky factor for each class; the terms between classes would cost more than they save.

    A leading block of such a factor is the inverse factor of that block, so one serves many sizes.
    """

    def __init__(self, design: Array, probabilities: Array) -> None:
        self.columns, stride = len(design), -(-design.shape[1] // _MANY_ROWS)
        design, probabilities = np.ascontiguousarray(design[:, ::stride]), probabilities[:, ::stride]
        factors = []
        for row_weights in np.sqrt(probabilities * (1 - probabilities) * stride):
            weighted = design * row_weights
            block = weighted @ weighted.T
            block += np.diag(1 + 1e-10 * np.diag(block))
            factors.append(lapack.dtrtri(np.linalg.cholesky(block), lower=1)[0])
        self.factors = np.array(factors)

    def solve(self, slope: Array) -> Array:
        factors = self.factors[:, : len(slope), : len(slope)]
        step = ((factors @ slope.T[:, :, None]).transpose(0, 2, 1) @ factors)[:, 0].T
        # Adding the same to every class changes no probability, and the best weights add up to zero.
        return step - step.mean(1, keepdims=True) if slope.shape[1] > 1 else step


def _descend(
    problem: _Problem, weights: Array, fitted: tuple[float, Array], hessian: _Hessian
) -> tuple[Array, tuple[float, Array], int, bool]:
    slope = problem.gradient(weights, fitted[1])
    history: list[tuple[Array, Array, float]] = []
    for steps in range(3 * _SLOW):
        direction = _quasi_newton(slope, history, hessian)
        promised = float(np.vdot(slope, direction))
        if promised < 2 * problem.tolerance:
            return weights, fitted, steps, True
        length = 1.0
        while (trial := problem.evaluate(weights - length * direction))[0] > fitted[0] - 1e-4 * length * promised:
            if (length := length / 3) < 1e-12:
                return weights, fitted, steps, True
        move = -length * direction
        weights, fitted, before = weights + move, trial, slope
        slope = problem.gradient(weights, fitted[1])
        if (bend := float(np.vdot(move, slope - before))) > 0:
            history = [*history[-5:], (move, slope - before, bend)]
    return weights, fitted, 3 * _SLOW, False


def _quasi_newton(slope: Array, history: list[tuple[Array, Array, float]], hessian: _Hessian) -> Array:
    amounts = []
    for move, change, bend in reversed(history):
        amounts.append(np.vdot(move, slope) / bend)
        slope = slope - amounts[-1] * change
    direction = hessian.solve(slope)
    for (move, change, bend), amount in zip(history, reversed(amounts), strict=True):
        direction = direction + (amount - np.vdot(change, direction) / bend) * move
    return direction
