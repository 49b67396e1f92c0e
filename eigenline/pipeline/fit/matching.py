"""A data set's new reference, matched to the one before it in its components' signs and order."""

import numpy as np
import pandas as pd
from attrs import evolve

from eigenline.core import Array, Indices
from eigenline.core.spectrum import Spectrum
from eigenline.model.model import Model, Output

_SAME_MEANING = 0.7  # the cosine at which two components share half of their variance


def in_earlier_order(spectrum: Spectrum, k: int, features: list[str], earlier: Model) -> Spectrum:
    """Return the spectrum with each kept component in the place of the earlier one that it is most like.

    The first k eigenvalues may then no longer fall.
    """
    kept = _matching_order(spectrum.loadings[:, :k], _by_features(earlier.spectrum.loadings, earlier, features))
    order = np.append(kept, np.arange(k, len(spectrum.eigenvalues)))
    loadings = spectrum.loadings[:, order[: spectrum.loadings.shape[1]]]
    return evolve(spectrum, eigenvalues=spectrum.eigenvalues[order], loadings=loadings)


def signs_towards(spectrum: Spectrum, features: list[str], earlier: Model, in_place: int = 0) -> Array:
    """Return the signs that point each component as the earlier one that it is most like; 0 where none is like it.

    The first ``in_place`` components follow those that had their places.
    """
    agreement = spectrum.loadings.T @ _by_features(earlier.spectrum.loadings, earlier, features)
    partners, places = np.abs(agreement).argmax(1), np.arange(min(in_place, *agreement.shape))
    partners[places] = places
    return np.sign(agreement[np.arange(len(agreement)), partners])


def with_rotated_in_place(output: Output, features: list[str], earlier: Model) -> Output:
    """Return the output with its rotated components in the earlier ones' order and signs, if both have some."""
    then = earlier.output
    if output.weights is None or then.weights is None or len(output.names) == output.k or len(then.names) == then.k:
        return output
    rotated, before = output.weights[:, output.k :], _by_features(then.weights[:, then.k :], earlier, features)
    rotated = rotated[:, _matching_order(rotated, before)]
    rotated[:, np.flatnonzero(np.diag(rotated.T @ before) < 0)] *= -1
    return evolve(output, weights=np.hstack([output.weights[:, : output.k], rotated]))


def changed_in_meaning(model: Model, earlier: Model) -> list[str]:
    """Return the names of the kept components that have little to do with those that had their places."""
    k = min(model.k, earlier.k)
    before = _by_features(earlier.spectrum.loadings[:, :k], earlier, model.columns.features)
    agreement = np.abs((model.spectrum.loadings[:, :k] * before).sum(0))
    return [f"PC{place + 1}" for place in np.flatnonzero(agreement < _SAME_MEANING)]


def _by_features(weights: Array, earlier: Model, features: list[str]) -> Array:
    """Return the earlier model's weights with a row for each of these features, 0 for one that it lacks."""
    return pd.DataFrame(weights, earlier.columns.features).reindex(features, fill_value=0).to_numpy()


def _matching_order(weights: Array, before: Array) -> Indices:
    """Return the order that matches the components to the earlier ones.

    Components are paired one to one. Any that are left over go last.
    """
    from scipy.optimize import linear_sum_assignment

    components = np.arange(weights.shape[1])
    paired = linear_sum_assignment(np.abs(before[:, : len(components)].T @ weights), maximize=True)[1]
    return np.append(paired, np.setdiff1d(components, paired))
