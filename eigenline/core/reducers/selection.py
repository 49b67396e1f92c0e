"""Reducers that keep some of the original columns."""

import warnings
from abc import abstractmethod

import numpy as np

from eigenline.core import Array, Indices
from eigenline.core.cross_validation.target import Target
from eigenline.core.reducers.base import Reducer
from eigenline.core.reducers.extraction import leading_loadings

_SHORTLIST = 500  # columns; a search of more starts from those most correlated with the target


class Selection(Reducer):
    """A reducer that puts the original columns in `order`, best first, and keeps the first k."""

    order: Indices

    def columns(self, k: int) -> Indices:
        """Return the positions of the k best columns."""
        return self.order[:k]

    def encode(self, scaled: Array, k: int) -> Array:
        """Return the rows with only the k best columns."""
        return scaled[:, self.columns(k)]


class ByLoadings(Selection):
    """For each component in turn, the column not yet taken that loads most on it (Jolliffe's method B4)."""

    def fit(self, scaled: Array, target: Target | None) -> None:
        """Order the columns by the components, and keep the training rows for `rebuild`."""
        order: list[int] = []
        for size in np.abs(leading_loadings(scaled, max(self.sizes))).T:
            size[order] = -1
            order.append(int(size.argmax()))
        self.order, self._training = np.array(order), scaled

    def rebuild(self, scaled: Array, k: int) -> Array:
        """Return every column as the k kept ones predict it, by least squares on the training rows."""
        return self.encode(scaled, k) @ np.linalg.lstsq(self.encode(self._training, k), self._training, rcond=None)[0]


class Supervised(Selection):
    """A selection that orders columns by how well they predict the target. Subclasses supply `search`."""

    needs_target = True

    def fit(self, scaled: Array, target: Target | None) -> None:
        """Shortlist the columns most correlated with the target, and order them with `search`."""
        assert target is not None
        unit = scaled / np.maximum(np.linalg.norm(scaled, axis=0), 1e-300)
        wanted = target.as_matrix() - target.as_matrix().mean(0)
        wanted /= max(float(np.linalg.norm(wanted)), 1e-300)
        self.shortlist = np.argsort(-((unit.T @ wanted) ** 2).sum(1), kind="stable")[: max(_SHORTLIST, *self.sizes)]
        self.order = self.shortlist[self.search(unit[:, self.shortlist], wanted, target)]

    @abstractmethod
    def search(self, unit: Array, wanted: Array, target: Target) -> Indices:
        """Return positions of the columns of ``unit``, best first.

        Those columns have unit length, and ``wanted`` is the centred target (as 0/1 columns for classes).
        """


class InformationGain(Supervised):
    """Each column's mutual information with the target, taken alone."""

    def search(self, unit: Array, wanted: Array, target: Target) -> Indices:
        """Return the columns by falling mutual information, estimated on at most 3,000 rows."""
        from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

        rows = slice(None, None, -(-len(unit) // 3000))
        estimate = mutual_info_classif if target.classes else mutual_info_regression
        return np.argsort(-estimate(unit[rows], target.values[rows], random_state=0), kind="stable")


class Stepwise(Supervised):
    """Forward selection: next comes the column that lowers the squared error most."""

    def search(self, unit: Array, wanted: Array, target: Target) -> Indices:
        """Return the columns in the order in which forward selection adds them, up to the largest k."""
        gram, cross = unit.T @ unit, unit.T @ wanted
        order: list[int] = []
        for _ in range(max(self.sizes)):
            left = np.diag(gram)
            gains = np.where(left > 1e-10, (cross**2).sum(1) / np.maximum(left, 1e-10), 0)
            gains[order] = -1
            order.append(best := int(gains.argmax()))
            along = gram[:, best] / max(left[best], 1e-10)
            gram, cross = gram - np.outer(along, gram[best]), cross - np.outer(along, cross[best])
        return np.array(order)


class Lasso(Supervised):
    """The order in which columns enter the LASSO path."""

    def search(self, unit: Array, wanted: Array, target: Target) -> Indices:
        """Return the columns by when they enter the path; of two that enter together, the larger comes first."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import lasso_path

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # only the order matters
            path = lasso_path(unit, wanted if target.classes > 2 else wanted[:, -1], alphas=50, max_iter=300)[1]
        size = np.abs(path).reshape(-1, *path.shape[-2:]).sum(0)
        entry = np.where(size.any(1), (size > 0).argmax(1), size.shape[1] - 1)
        return np.lexsort((-size[np.arange(len(size)), entry], entry))


class Genetic(Supervised):
    """For each k, a population of column sets bred for the least squared error."""

    nested = False
    _POPULATION, _GENERATIONS, _ELITE = 40, 20, 4

    def columns(self, k: int) -> Indices:
        """Return the best set of k columns that was bred."""
        return self.shortlist[self._best[k]]

    def search(self, unit: Array, wanted: Array, target: Target) -> Indices:
        """Return the best set of the largest size, after breeding one for each k from the one before."""
        self._gram, self._cross = unit.T @ unit + 1e-8 * np.eye(unit.shape[1]), unit.T @ wanted
        self._best: dict[int, Indices] = {}
        rng, best = np.random.default_rng(0), np.empty(0, np.intp)
        for k in self.sizes:
            best = self._best[k] = self._evolve(k, best, rng)
        return best

    def _evolve(self, k: int, ancestors: Indices, rng: np.random.Generator) -> Indices:
        """Return the best set of k columns after some generations, half of whose first start from ``ancestors``."""
        deadline = self.budget.deadline(1 / len(self.sizes))
        shape, everyone = (self._POPULATION, len(self._gram)), np.arange(self._POPULATION)[:, None]
        appeal = rng.random(shape)
        appeal[::2, ancestors] += 1  # half start from the best smaller set
        population = self._fittest_first(np.argsort(-appeal)[:, :k])
        for _ in range(self._GENERATIONS):
            if not self.budget.allows(deadline):
                break
            appeal = rng.random(shape)
            for parents in rng.integers(self._POPULATION, size=(2, 2, self._POPULATION)).min(1):  # tournaments
                appeal[everyone, population[parents]] += 1
            # A mutation: one inherited column goes, and any column may come.
            appeal[everyone, np.argsort(-appeal)[everyone, rng.integers(k, size=everyone.shape)]] = 0
            appeal[everyone, rng.integers(shape[1], size=everyone.shape)] += 3
            children = np.argsort(-appeal)[self._ELITE :, :k]
            population = self._fittest_first(np.vstack([population[: self._ELITE], children]))
        return np.sort(population[0])

    def _fittest_first(self, population: Indices) -> Indices:
        cross = self._cross[population]
        explained = (cross * np.linalg.solve(self._gram[population[:, :, None], population[:, None, :]], cross)).sum(
            (1, 2)
        )
        return population[np.argsort(-explained, kind="stable")]
