"""Logistic regression on the first 1, 2, 3, ... columns, as one warm-started path.

The objective is scikit-learn's default: the summed log loss plus half the squared weights, intercepts excepted.
Each fit starts from the one before, and runs L-BFGS with an earlier fit's Hessian as its preconditioner.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import lapack

from eigenline.core import Array, Indices

_TOLERANCE = 2e-7  # the fall in log loss for each row that another step would bring
_LOOK_AHEAD = 12  # columns that a Hessian covers beyond the current ones
_SLOW = 9  # steps, after which the Hessian is stale
_MOST_COUPLED = 250  # weights; past this the Hessian leaves out the terms between classes
_HESSIAN_ROWS = 10_000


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
    """Inverse Cholesky factors. A leading block of one is the inverse factor of that block, so it serves many sizes."""

    def __init__(self, design: Array, probabilities: Array) -> None:
        self.columns, outputs = len(design), len(probabilities)
        stride = -(-design.shape[1] // _HESSIAN_ROWS)
        design, probabilities = np.ascontiguousarray(design[:, ::stride]), probabilities[:, ::stride]
        self.coupled = outputs > 1 and self.columns * outputs <= _MOST_COUPLED
        curvature = probabilities if self.coupled else probabilities * (1 - probabilities)
        blocks = []
        for row_weights in np.sqrt(curvature * stride):
            weighted = design * row_weights
            blocks.append(weighted @ weighted.T)
        if self.coupled:
            spread = (design[:, None, :] * probabilities).reshape(-1, design.shape[1])
            whole = -stride * (spread @ spread.T)
            for output, block in enumerate(blocks):
                whole[output::outputs, output::outputs] += block
            blocks = [whole]
        self.factors = np.array([self._inverse_factor(block) for block in blocks])

    @staticmethod
    def _inverse_factor(block: Array) -> Array:
        ridged = block + np.diag(1 + 1e-10 * np.abs(np.diag(block)).max() * (np.diag(block) > 1e6))
        return lapack.dtrtri(np.linalg.cholesky(ridged), lower=1)[0]

    def solve(self, slope: Array) -> Array:
        if self.coupled:
            factor = self.factors[0, : slope.size, : slope.size]
            return (factor @ slope.ravel() @ factor).reshape(slope.shape)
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
        if promised < 2 * _TOLERANCE * problem.design.shape[1]:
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
