"""How often `auto` is right on tables whose rows follow each other in time."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from eigenline.core import rules
from eigenline.pipeline.analysis import Analysis
from eigenline.schemas.settings import Settings

Random = np.random.Generator
SHAPES = list(product((60, 250, 1000), (5, 20, 60)))


def _serial(rng: Random, shape: tuple[int, int], persistence: float) -> np.ndarray:
    return np.asarray(lfilter([1], [1, -persistence], rng.normal(size=shape), axis=0))


def _walks(rng: Random, shape: tuple[int, int]) -> np.ndarray:
    return _serial(rng, shape, 1)


def _trends(rng: Random, shape: tuple[int, int]) -> np.ndarray:
    return np.outer(np.linspace(0, 20, shape[0]), rng.normal(size=shape[1]))


# What is in each column by itself, with nothing shared.
NOISES: dict[str, Callable[[Random, tuple[int, int]], np.ndarray]] = {
    "random walks": _walks,
    "walks with drift": lambda rng, shape: _walks(rng, shape) + 5 * _trends(rng, shape),
    "prices with heavy tails": lambda rng, shape: np.exp(0.01 * rng.standard_t(4, shape).cumsum(0)),
    "walks under noise": lambda rng, shape: _walks(rng, shape) + 2 * rng.normal(size=shape),
    "half walks, half noise": lambda rng, shape: np.where(
        np.arange(shape[1]) % 2, _walks(rng, shape), rng.normal(size=shape)
    ),
    "AR(1) at 0.8": lambda rng, shape: _serial(rng, shape, 0.8),
    "straight trends": lambda rng, shape: _trends(rng, shape) + rng.normal(size=shape),
}
# The noise that the factors are planted behind, and how persistent they are themselves.
PLANTED = [("random walks", 1), ("walks with drift", 1), ("random walks", 0), ("straight trends", 0.5)]
PLANTED += [("AR(1) at 0.8", 0.8), ("straight trends", 0.98)]


def _auto(values: np.ndarray) -> int:
    table = pd.DataFrame(values).add_prefix("x").assign(day=np.arange(len(values)))
    return rules.answer("auto", Analysis(table, Settings(time="day")).fit.evidence).k or 0


def shares_right(seeds: range) -> Iterator[tuple[str, float, int]]:
    """Yield each kind of table, the share of them for which `auto` gives the true k, and their number."""
    for name, noise in NOISES.items():
        found = [_auto(noise(np.random.default_rng([seed, *shape]), shape)) == 0 for seed in seeds for shape in SHAPES]
        yield f"No factor: {name}", float(np.mean(found)), len(found)
    for name, persistence in PLANTED:
        found = []
        for seed, (rows, columns) in product(seeds, SHAPES):
            rng, k = np.random.default_rng([seed, rows, columns]), min(1 + seed % 3, columns // 5)
            shared = _serial(rng, (rows, k), persistence) @ rng.normal(size=(k, columns))
            found.append(_auto(shared + NOISES[name](rng, (rows, columns))) == k)
        yield f"Factors of persistence {persistence} behind {name}", float(np.mean(found)), len(found)


def main() -> None:
    """Print the shares, for seeds that played no part in making the rule."""
    for kind, share, tables in shares_right(range(100, 112)):
        print(f"{kind}: {share:.0%} of {tables}")
