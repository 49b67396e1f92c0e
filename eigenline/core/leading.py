"""The first few components of some rows, quickly, where close is good enough."""

import numpy as np

from eigenline.core import Array

_SPARE, _ROUNDS = 8, 4
_FEW_COLUMNS = 100  # up to which the exact answer is the quicker one


def leading_axes(centred: Array, components: int) -> Array:
    """Return the loadings (columns by components) of the leading components, by seeded power iterations."""
    if centred.shape[1] <= _FEW_COLUMNS:
        return np.asarray(np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :components])
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], components + _SPARE))
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    scores = centred @ basis
    return np.asarray(basis @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :components])
