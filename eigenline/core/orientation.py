"""A component's sign and, among near-ties, its direction are arbitrary. These functions fix them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from eigenline.core import AnyArray, Array
from eigenline.core.spectrum import Spectrum

_TIE = 1e-6  # loadings that differ by less count as equal


def anchoring_signs(loadings: Array, names: AnyArray, directions: Array, anchored: Sequence[int] = (0,)) -> Array:
    """Return +1 or -1 for each component, to fix its arbitrary sign.

    The ``anchored`` components then point along ``directions``, and every other has its largest loading positive.

    Equal loadings are settled by the columns' names, so the order of the columns never matters.
    """
    by_name, size = np.argsort(names, kind="stable"), np.abs(loadings)
    largest = by_name[(size >= size.max(0) * (1 - _TIE))[by_name].argmax(0)]
    signs = np.where(loadings[largest, np.arange(len(largest))] < 0, -1.0, 1.0)
    for component in (j for j in anchored if j < len(signs)):
        lean = directions @ loadings[:, component]
        if abs(lean) > _TIE:
            signs[component] = np.sign(lean)
    return signs


def tied_groups(eigenvalues: Array, effective_rows: float) -> list[range]:
    """Return the runs of components whose eigenvalues sampling cannot tell apart (North's rule, at three errors)."""
    closeness = min(3 * 2 / np.sqrt(max(effective_rows, 1)), 0.5)
    breaks = np.flatnonzero(eigenvalues[1:] < eigenvalues[:-1] * (1 - closeness)) + 1
    edges = [0, *breaks.tolist(), len(eigenvalues)]
    return [range(start, end) for start, end in pairwise(edges)]


def match_to_reference(batch: Spectrum, reference: Spectrum, k: int, effective_rows: float) -> tuple[Array, Array]:
    """Return a batch's counterparts of the reference's first k components (columns by k), and their congruences.

    Components are paired one to one. A near-tied group is then rotated to face the reference's, since only the
    space that it spans means anything. A component with no counterpart is all zeros.
    """
    from scipy.optimize import linear_sum_assignment

    variances = reference.eigenvalues[: reference.loadings.shape[1]]
    groups = [group for group in tied_groups(variances, effective_rows) if group.start < k]
    wanted = reference.loadings[:, : groups[-1].stop]
    paired, partners = linear_sum_assignment(np.abs(wanted.T @ batch.loadings), maximize=True)
    matched = np.zeros_like(wanted)
    matched[:, paired] = batch.loadings[:, partners]
    for group in groups:
        left, _, right = np.linalg.svd(matched[:, group].T @ wanted[:, group])
        matched[:, group] = matched[:, group] @ left @ right
    return matched[:, :k], (matched * wanted).sum(0)[:k]


def principal_angles(first: Array, second: Array) -> Array:
    """Return the angles between the spaces of two orthonormal bases, in degrees, largest first."""
    cosines = np.linalg.svd(first.T @ second, compute_uv=False)
    return np.degrees(np.arccos(np.clip(cosines[::-1], 0, 1)))


def varimax(loadings: Array, steps: int = 5000) -> Array:
    """Return the k by k rotation that makes each column load on few components, strongest component first.

    It is Kaiser-normalized.

    ``loadings`` are eigenvectors times the square root of their eigenvalues.
    """
    normalized = loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-300)
    rotation = np.eye(loadings.shape[1])
    for _ in range(steps):
        rotated = normalized @ rotation
        gradient = normalized.T @ (rotated**3 - rotated * (rotated**2).mean(0))
        # The added term damps the plain iteration, which can swing for ever between two rotations.
        left, _, right = np.linalg.svd(gradient + 0.05 * len(loadings) * rotation)
        rotation, before = left @ right, rotation
        if np.abs(rotation - before).max() < 1e-12:
            break
    return rotation[:, np.argsort(-((loadings @ rotation) ** 2).sum(0), kind="stable")]


def promax(loadings: Array) -> Array:
    """Return the k by k oblique rotation: `varimax`, bent towards the fourth powers of its loadings.

    This lets the components correlate.

    It is R's ``stats::promax``: the loadings times this matrix are the pattern.
    """
    orthogonal = varimax(loadings)
    start = loadings @ orthogonal
    relative = start / np.abs(start).max(0)
    bend = np.linalg.lstsq(start, np.sign(relative) * relative**4)[0]
    rotation = orthogonal @ bend * np.linalg.norm(np.linalg.inv(bend), axis=1)
    pattern, inverse = loadings @ rotation, np.linalg.inv(rotation)
    return rotation[:, np.argsort(-np.diag(inverse @ inverse.T @ pattern.T @ pattern), kind="stable")]
