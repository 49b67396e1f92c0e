"""Reducers that make new columns."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenline.core import Array
from eigenline.core.cross_validation.target import Target
from eigenline.core.moments import digest
from eigenline.core.reducers.base import Reducer
from eigenline.core.sampling import evenly_spaced
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import decompose


def leading_loadings(scaled: Array, k: int) -> Array:
    """Return the first k components' loadings (columns by k), with zeros for components past the rank."""
    summary = digest(scaled)
    loadings = decompose(summary, Scaling.fit(summary, standardize=False), k).loadings[:, :k]
    return np.pad(loadings, ((0, 0), (0, k - loadings.shape[1])))


class Pca(Reducer):
    """Principal components: the directions of greatest variance, whatever the target."""

    prefix = "PC"

    def fit(self, scaled: Array, target: Target | None) -> None:
        """Find the loadings for the largest k, which serve the smaller ones too."""
        self.weights = leading_loadings(scaled, max(self.sizes))

    def encode(self, scaled: Array, k: int) -> Array:
        """Return the rows' scores on the first k components."""
        return scaled @ self.weights[:, :k]

    def rebuild(self, scaled: Array, k: int) -> Array:
        """Return the rows projected onto the first k components, in the scaled columns."""
        return self.encode(scaled, k) @ self.weights[:, :k].T


class Pls(Reducer):
    """Partial least squares; classes are predicted as 0/1 columns."""

    needs_target, prefix = True, "PLS"

    def fit(self, scaled: Array, target: Target | None) -> None:
        """Find the directions that covary most with the target, padded with zeros if there are too few rows."""
        from sklearn.cross_decomposition import PLSRegression

        assert target is not None
        wanted = max(self.sizes)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it stops early, and says so, once the target is fully explained
            model = PLSRegression(min(wanted, len(scaled) - 1), scale=False).fit(scaled, target.as_matrix())
        self.weights = np.pad(np.nan_to_num(model.x_rotations_), ((0, 0), (0, wanted - model.n_components)))

    def encode(self, scaled: Array, k: int) -> Array:
        """Return the rows' scores on the first k PLS directions."""
        return scaled @ self.weights[:, :k]


class Wavelet(Reducer):
    """The wavelet coefficients of each row that vary most, in whichever of two wavelets packs the variance better."""

    prefix = "W"

    @classmethod
    def why_not(cls, scaled: Array) -> str:
        """Return a reason unless there are 8 columns or more and neighbouring ones are alike."""
        if scaled.shape[1] < 8:
            return "it needs at least 8 columns"
        unit = scaled / np.maximum(scaled.std(0), 1e-300)
        neighbours = np.median((np.diff(unit, axis=1) ** 2).mean(0))
        if neighbours > 0.5 * 2 * unit.var(1).mean():  # twice the variance is the mean squared gap of any two
            return "it needs ordered columns such as a spectrum, and neighbours here are no more alike than the rest"
        return ""

    def fit(self, scaled: Array, target: Target | None) -> None:
        """Choose the wavelet, and order its coefficients by their variance."""
        variances = {name: np.hstack(self._transform(scaled, name)).var(0) for name in ("haar", "sym4")}
        self.wavelet = max(variances, key=lambda name: np.sort(variances[name])[::-1].cumsum()[: max(self.sizes)].sum())
        self.order = np.argsort(-variances[self.wavelet], kind="stable")

    @staticmethod
    def _transform(scaled: Array, wavelet: str) -> list[Array]:
        import pywt

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about edge effects at the coarsest levels, which are wanted here
            return pywt.wavedec(scaled, wavelet, "periodization", int(np.log2(scaled.shape[1])), axis=1)

    def encode(self, scaled: Array, k: int) -> Array:
        """Return each row's k wavelet coefficients that varied most in training."""
        return np.hstack(self._transform(scaled, self.wavelet))[:, self.order[:k]]

    def rebuild(self, scaled: Array, k: int) -> Array:
        """Return the rows from the inverse transform of those k coefficients alone."""
        import pywt

        levels = self._transform(scaled, self.wavelet)
        kept = np.hstack(levels)
        kept[:, self.order[k:]] = 0
        parts = np.split(kept, np.cumsum([level.shape[1] for level in levels])[:-1], axis=1)
        return pywt.waverec(parts, self.wavelet, "periodization", axis=1)[:, : scaled.shape[1]]


class Autoencoder(Reducer):
    """A small tanh network for each k, on the leading components. It starts as PCA and bends from there."""

    nested, prefix = False, "AE"
    _INPUTS, _HIDDEN, _ROWS, _ROUNDS, _STEPS, _GAIN = 30, 20, 1000, 3, 50, 0.4

    @classmethod
    def why_not(cls, scaled: Array) -> str:
        """Return a reason if there are too few rows to train a network."""
        return "it needs at least 50 rows" if len(scaled) < 50 else ""

    @classmethod
    def sizes_among(cls, sizes: Sequence[int]) -> list[int]:
        """Return only a few small values of k, since each needs a network of its own."""
        return [size for size in sizes if size in (1, 2, 3, 5, 10)]

    def fit(self, scaled: Array, target: Target | None) -> None:
        """Train one network for each k, on a sample of the rows' leading component scores."""
        self.basis = leading_loadings(scaled, min(scaled.shape[1], self._INPUTS))
        inputs = evenly_spaced(scaled, self._ROWS) @ self.basis
        self.unit = max(float(inputs[:, 0].std()), 1e-300)
        self.networks = {k: self._train(inputs / self.unit, k) for k in self.sizes}

    def _train(self, inputs: Array, k: int) -> Any:
        """Return a network with k middle units, started near PCA and trained for as long as the budget allows."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        deadline = self.budget.deadline(1 / len(self.sizes))
        layers = (self._HIDDEN, k, self._HIDDEN)
        network = MLPRegressor(
            hidden_layer_sizes=layers, activation="tanh", solver="lbfgs", tol=1e-7, warm_start=True, random_state=0
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the rounds end on purpose
            network.set_params(max_iter=1).fit(inputs, inputs)
            for weights, gain, noise in zip(
                network.coefs_, (self._GAIN, 1, 1, 1 / self._GAIN), (0.05, 0.05, 2.0, 0.05), strict=True
            ):
                weights *= noise
                weights[:k, :k] = gain * np.eye(k)
            for biases in network.intercepts_:
                biases[: k if biases is network.intercepts_[2] else None] = 0
            for _ in range(self._ROUNDS):
                network.set_params(max_iter=self._STEPS).fit(inputs, inputs)
                if not self.budget.allows(deadline):
                    break
        return network

    def encode(self, scaled: Array, k: int) -> Array:
        """Return the values of the network's k middle units, rescaled to the units of the scores."""
        layer, network = scaled @ self.basis / self.unit, self.networks[k]
        for weights, biases in zip(network.coefs_[:2], network.intercepts_, strict=False):
            layer = np.tanh(layer @ weights + biases)
        return layer * self.unit / self._GAIN

    def rebuild(self, scaled: Array, k: int) -> Array:
        """Return the network's output, mapped back to the scaled columns."""
        return self.networks[k].predict(scaled @ self.basis / self.unit) * self.unit @ self.basis.T
