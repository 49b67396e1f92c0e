"""The kept components rotated, so that each column belongs to few of them."""

import numpy as np

from eigenline.core import AnyArray, Array
from eigenline.core.orientation import anchoring_signs, promax, varimax
from eigenline.core.spectrum import Spectrum
from eigenline.model.model import Model


def rotated_weights(spectrum: Spectrum, k: int, method: str, names: AnyArray, towards: Array) -> Array:
    """Return the weights of the scaled features in the rotated scores (features by k), which have unit variance."""
    vectors, deviations = spectrum.loadings[:, :k], np.sqrt(spectrum.eigenvalues[:k])
    rotation = {"varimax": varimax, "promax": promax}[method](vectors * deviations)
    rotation *= anchoring_signs(vectors * deviations @ rotation, names, towards, range(k))
    return vectors / deviations @ np.linalg.inv(rotation).T


def rotated_loadings(model: Model) -> Array | None:
    """Return the rotated pattern matrix (features by k), or None if the model has no rotation.

    It is on the scale of eigenvectors times the square roots of their eigenvalues.
    """
    if (mixing := _mixing(model)) is None:
        return None
    return model.spectrum.root[:, : model.k] @ np.linalg.inv(mixing).T


def factor_correlations(model: Model) -> Array | None:
    """Return the correlations between the rotated scores (k by k), or None unless the rotation is promax."""
    mixing = _mixing(model) if model.settings["rotate"] == "promax" else None
    return None if mixing is None else mixing.T @ mixing


def _mixing(model: Model) -> Array | None:
    """Return how the rotated scores are made of the kept ones, each with unit variance; None with no rotation."""
    if model.output.weights is None or len(model.output.names) == model.output.k:
        return None
    kept = model.spectrum.root[:, : model.k]
    return kept.T @ model.output.weights[:, model.k :]
