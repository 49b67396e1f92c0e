"""Tables of the kinds that real data has, with a planted number of factors: surveys, counts, uneven rows."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from benchmarks.k_suite import Array

Case = tuple[int, Array]


def _items(rng: Generator, rows: int, sizes: Array, rho: float, loadings: tuple[float, float]) -> Array:
    """Standard normal items, ``sizes[j]`` of them on factor j. A quarter are worded in reverse."""
    k, factor = len(sizes), np.repeat(np.arange(len(sizes)), sizes)
    size = rng.uniform(*loadings, len(factor)) * rng.choice([1, 1, 1, -1], len(factor))
    scores = rng.standard_normal((rows, k)) @ np.linalg.cholesky((1 - rho) * np.eye(k) + rho).T
    return scores[:, factor] * size + rng.standard_normal((rows, len(factor))) * np.sqrt(1 - size**2)


def _survey(rng: Generator, items: tuple[int, int], rho: float) -> Case:
    k = int(rng.integers(2, 8))
    return k, _items(rng, _rows(rng), rng.integers(items[0], items[1] + 1, k), rho, _range(rng))


def _range(rng: Generator) -> tuple[float, float]:
    least = rng.uniform(0.45, 0.65)
    return least, least + rng.uniform(0.15, 0.28)


def _rows(rng: Generator) -> int:
    return int(200 * 10 ** rng.random())


def _cut(rng: Generator, values: Array, answers: int, skew: float) -> Array:
    edges = ndtri(np.arange(1, answers) / answers) * 1.3
    return np.digitize(values + rng.uniform(-skew, skew, values.shape[1]), edges).astype(float)


def _uneven(rng: Generator, rows: int, columns: int, by_column: float) -> Case:
    """Dense factors, the weakest at 2 to 4 times the noise's largest eigenvalue, under noise that differs by row."""
    k = int(rng.integers(1, 7))
    by_row = np.exp(rng.normal(0, rng.uniform(0.3, 0.7), rows) if rng.random() < 0.5 else rng.uniform(-1, 1, rows))
    noise = rng.standard_normal((rows, columns)) * by_row[:, None] * np.exp(rng.uniform(-by_column, by_column, columns))
    noise /= noise.std()
    weakest = np.linalg.norm(noise, 2) * np.sqrt(rng.uniform(2, 4))
    left, right = (np.linalg.qr(rng.standard_normal((side, k)))[0] for side in (rows, columns))
    return k, left * weakest * np.geomspace(1, rng.uniform(1, 3), k) @ right.T + noise


def _wide(rng: Generator, by_column: float) -> Case:
    return _uneven(rng, int(rng.integers(40, 150)), int(200 * 6 ** rng.random()), by_column)


def _counts(rng: Generator) -> Case:
    """Poisson counts whose log rates follow the factors."""
    k = int(rng.integers(2, 6))
    latent = _items(rng, _rows(rng), rng.integers(5, 12, k), rng.uniform(0, 0.3), (0.7, 0.95))
    return k, rng.poisson(np.exp(rng.uniform(0, 2.5, latent.shape[1]) + rng.uniform(0.4, 0.8) * latent)).astype(float)


def _yes_no(rng: Generator) -> Case:
    k, latent = _survey(rng, (5, 10), rng.uniform(0, 0.4))
    return k, _cut(rng, latent, 2, rng.uniform(0.3, 1.3))


def _likert(rng: Generator) -> Case:
    k, latent = _survey(rng, (4, 10), rng.uniform(0, 0.5))
    return k, _cut(rng, latent, int(rng.integers(4, 8)), rng.uniform(0.3, 1.5))


def _skewed(rng: Generator) -> Case:
    k, latent = _survey(rng, (4, 10), rng.uniform(0, 0.4))
    return k, np.exp(latent * rng.uniform(0.2, 1.1, latent.shape[1]))


def _mixed(rng: Generator) -> Case:
    k, latent = _survey(rng, (4, 9), rng.uniform(0, 0.4))
    kinds = [latent, np.exp(0.8 * latent), _cut(rng, latent, 2, 1), _cut(rng, latent, 5, 1)]
    return k, np.choose(rng.integers(0, 4, latent.shape[1]), kinds)


def _cross_loadings(rng: Generator) -> Case:
    k = int(rng.integers(2, 8))
    scores, loadings = rng.standard_normal((_rows(rng), k)), rng.normal(0, 0.12, (k * rng.integers(4, 9), k))
    loadings[np.arange(len(loadings)), np.arange(len(loadings)) % k] = rng.uniform(0.4, 0.8, len(loadings))
    return k, scores @ loadings.T + 0.7 * rng.standard_normal((len(scores), len(loadings)))


FAMILIES: dict[str, Callable[[Generator], Case]] = {
    "wide_uneven_rows": lambda rng: _wide(rng, 0),
    "wide_uneven_both": lambda rng: _wide(rng, 1),
    "tall_uneven_rows": lambda rng: _uneven(rng, _rows(rng), int(rng.integers(20, 150)), 0.5),
    "three_items": lambda rng: _survey(rng, (3, 3), rng.uniform(0, 0.4)),
    "yes_no": _yes_no,
    "likert": _likert,
    "correlated": lambda rng: _survey(rng, (4, 8), 0.6),
    "counts": _counts,
    "skewed": _skewed,
    "mixed": _mixed,
    "cross_loadings": _cross_loadings,
}


def cases(seed: int, each: int = 20) -> Iterator[tuple[str, int, Array]]:
    """Yield ``(family, true_k, X)`` for ``each`` tables of each family."""
    for index, (family, draw) in enumerate(FAMILIES.items()):
        for repeat in range(each):
            yield family, *draw(np.random.default_rng([seed, 200 + index, repeat]))


def one_hot(codes: Array, drop_first: bool = False) -> list[Array]:
    """A block of 0/1 columns for each column of level numbers."""
    return [(column[:, None] == np.unique(column)[int(drop_first) :]).astype(float) for column in codes.T]


def categorical(seed: int, each: int = 20) -> Iterator[tuple[str, int, Array, Array]]:
    """Yield ``(family, true_k, numbers, level numbers)``: independent categories, and factors behind them."""
    for repeat in range(each):
        rng = np.random.default_rng([seed, 300, repeat])
        rows, levels = _rows(rng), rng.integers(2, 10, rng.integers(2, 13))
        codes = np.column_stack([rng.choice(count, rows, p=rng.dirichlet(np.full(count, 2.0))) for count in levels])
        yield "independent", 0, np.empty((rows, 0)), codes
        yield "independent_mixed", 0, rng.standard_normal((rows, rng.integers(1, 12))), codes
        k = int(rng.integers(1, 5))
        latent = _items(rng, 2 * rows, rng.integers(4, 9, k), 0.1, (0.6, 0.9))
        codes = np.column_stack([_cut(rng, item[:, None], rng.integers(2, 7), 0.5) for item in latent.T])
        yield "cut", k, latent[:, :0], codes
        yield "cut_mixed", k, latent[:, ::2], codes[:, 1::2]
        scores = rng.standard_normal((2 * rows, k))
        utilities = [1.5 * scores @ rng.standard_normal((k, count)) for count in rng.integers(3, 6, 3 + 2 * k)]
        codes = np.column_stack([(each + rng.gumbel(size=each.shape)).argmax(1) for each in utilities])
        numbers = scores @ rng.standard_normal((k, 3 * k)) + rng.standard_normal((2 * rows, 3 * k))
        yield "choices", k, numbers, codes
        classes = rng.integers(0, k + 1, (rows, 1))
        codes = np.where(rng.random((rows, 8)) < rng.uniform(0.5, 0.9), classes, rng.integers(0, k + 2, (rows, 8)))
        yield "classes", k, np.empty((rows, 0)), codes
