"""A vector, such as an embedding, as one column of the watch.

The column holds each row's *strangeness*: its squared distance to the nearest row of recent nights, as a multiple of
what is usual among those. Two tests ask whether tonight's rows could have been drawn together with the earlier ones.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from attrs import evolve, frozen

from eigenline.core import AnyArray, Array, Mask, quantiles
from eigenline.core.neighbours import NEAREST
from eigenline.core.sampling import evenly_spaced, row_hashes
from eigenline.core.threads import chunks
from eigenline.watch.batch import Batch
from eigenline.watch.incidents import Finding
from eigenline.watch.observation import Measurement, Observation
from eigenline.watch.tuning import ERROR_QUANTILE, FAMILIAR_ROWS, KEPT_ROWS, LEAST_ROWS, RECENT, TAIL
from eigenline.watch.usual import Usual, found_in


@frozen(eq=False)
class Familiar:
    """The different rows that recent nights had of one vector, in the order of their hashes."""

    hashes: AnyArray
    centre: AnyArray
    rows: AnyArray  # less the centre
    apart: Array  # each row's squared distance to the nearest other

    @classmethod
    def of(cls, rows: AnyArray) -> "Familiar | None":
        """Return a bounded sample of these rows, or None if they are too few to go by."""
        hashes, rows = _distinct(rows, FAMILIAR_ROWS)
        if len(rows) <= 2 * NEAREST:
            return None
        centre = np.median(evenly_spaced(rows, KEPT_ROWS), 0)
        apart = _between(rows - centre).min(1)
        return cls(hashes, centre, rows - centre, apart) if np.median(apart) > 0 else None

    def distances(self, rows: AnyArray) -> Array:
        """Return each row's squared distance to the nearest familiar row other than itself. A gap gives NaN."""
        found = np.empty(len(rows))
        for part in chunks(len(rows), len(self.rows)):
            found[part] = _squares(rows[part] - self.centre, self.rows).min(1)
        known = found_in(self.hashes, row_hashes(rows.astype(float)))
        return np.where(known >= 0, self.apart[known], found)

    def strangeness(self, rows: AnyArray) -> Array:
        """Return `distances` as multiples of the usual one. To be very near is no more strange than to be near."""
        return np.maximum(self.distances(rows), np.quantile(self.apart, TAIL)) / np.median(self.apart)

    def unseen(self, rows: AnyArray) -> AnyArray:
        """Return a bounded sample of the different rows that are no familiar ones, so that a repeat counts once."""
        return _distinct(rows[found_in(self.hashes, row_hashes(rows.astype(float))) < 0], KEPT_ROWS)[1]


def _distinct(rows: AnyArray, most: int) -> tuple[AnyArray, AnyArray]:
    """Return the smallest hashes of the rows that have no gap, each once, and those rows."""
    whole = np.flatnonzero(~np.isnan(rows.sum(1)))
    hashes, first = np.unique(row_hashes(rows.astype(float))[whole], return_index=True)
    return hashes[:most], rows[whole[first[:most]]]


def _squares(these: AnyArray, those: AnyArray) -> AnyArray:
    """Return the squared distance between each of ``these`` rows and each of ``those``."""
    squares: AnyArray = (-2 * these) @ those.T
    squares += np.einsum("ij,ij->i", those, those)
    squares += np.einsum("ij,ij->i", these, these)[:, None]
    return squares


def _between(rows: AnyArray) -> AnyArray:
    squares = _squares(rows, rows)
    np.fill_diagonal(squares, np.inf)
    return squares


@lru_cache(maxsize=4)  # a night asks several times, and `Watch.judge` holds any number of nights against one past
def _of_recent_nights(usual: Usual, name: str, length: int) -> Familiar | None:
    at = usual.names.index(name)
    nights = ((sample.vectors.get(name), ~np.isnan(cells[:, at])) for sample, cells in usual.samples)
    past = [rows[is_sound] for rows, is_sound in nights if rows is not None and rows.shape[1] == length]
    return Familiar.of(np.vstack(past)) if past else None


def familiar_rows(batch: Batch, usual: Usual) -> dict[str, Familiar]:
    """Return what each vector's rows are measured by: recent nights' rows or, where those are too few, their own."""
    found = {
        name: _of_recent_nights(usual, name, rows.shape[1]) or Familiar.of(rows) for name, rows in batch.vectors.items()
    }
    return {name: familiar for name, familiar in found.items() if familiar}


def with_strangeness(
    cells: Array, names: Sequence[str], vectors: Mapping[str, AnyArray], familiar: Mapping[str, Familiar]
) -> Array:
    """Return the cells with the rows' strangeness in the column of each vector that has familiar rows."""
    cells = cells.copy("K") if familiar else cells
    for name, known in familiar.items():
        cells[:, names.index(name)] = known.strangeness(vectors[name])
    return cells


def commonest_share(night: Observation) -> Measurement:
    """Return, for each vector, the share of the rows that repeat its commonest list, such as one of zeros."""
    batch, shares = night.batch, np.full(len(night.batch.vectors), np.nan)
    for at, column in enumerate(map(batch.names.index, batch.vectors)):
        if len(hashes := batch.hashes[~np.isnan(batch.cells[:, column]), column]) >= LEAST_ROWS:
            shares[at] = (np.unique(hashes, return_counts=True)[1].max() - 1) / len(hashes)
    return Measurement([(name, "") for name in batch.vectors], shares, len(batch.cells))


def strange_rows(night: Observation) -> Measurement:
    """Return, in standard errors, how much further tonight's rows are from the familiar rows than those are apart."""

    def test(familiar: Familiar, rows: AnyArray) -> float:
        # By rank, so that one wild row decides nothing, and cubed, as it is the furthest that tell.
        ordered = np.sort(familiar.apart)
        past, now = (
            (ordered.searchsorted(distances) / len(ordered)) ** 3 for distances in (ordered, familiar.distances(rows))
        )
        # Two familiar rows are often each other's nearest, so they count as fewer.
        return float((now.mean() - past.mean()) / (past.std() or np.nan) / np.sqrt(1 / len(now) + 1.5 / len(past)))

    return _tested(night, "strange", test)


def crowded_rows(night: Observation) -> Measurement:
    """Return, in standard errors, how much more often than by chance tonight's rows are each other's neighbours.

    This is the nearest-neighbour test of Schilling (1986), with its exact variance under shuffling.
    """

    def test(familiar: Familiar, rows: AnyArray) -> float:
        squares = _between(np.vstack([rows - familiar.centre, familiar.rows]))
        links = np.zeros_like(squares)
        np.put_along_axis(links, np.argpartition(squares, NEAREST)[:, :NEAREST], 1, 1)
        links += links.T
        new, old, both, degrees = len(rows), len(familiar.rows), len(links), links.sum(1)
        # Without what a row owes to being many rows' neighbour.
        links -= (degrees[:, None] + degrees) / (both - 2) - degrees.sum() / ((both - 1) * (both - 2))
        np.fill_diagonal(links, 0)
        ways = new * (new - 1) * old * (old - 1) / (both * (both - 1) * (both - 2) * (both - 3))
        return float(links[:new, :new].sum() / np.sqrt(2 * ways * (links**2).sum()))

    return _tested(night, "crowded", test)


def _tested(night: Observation, metric: str, test: Callable[[Familiar, AnyArray], float]) -> Measurement:
    """Return a test's result for each vector. It allows for chance itself, so what is expected is always 0.

    Where every night has its own themes, the test is often high, and tonight's must be as many times higher.
    """
    values = np.full(len(night.batch.vectors), np.nan)
    for at, (name, rows) in enumerate(night.batch.vectors.items()):
        familiar = _of_recent_nights(night.usual, name, rows.shape[1])
        if familiar and len(unseen := familiar.unseen(rows)) >= LEAST_ROWS:
            values[at] = test(familiar, unseen)
    subjects = [(name, "") for name in night.batch.vectors]
    past = night.usual.values_of([(metric, *subject) for subject in subjects])
    unit = np.fmax(quantiles.quantile(past[-RECENT:], ERROR_QUANTILE), 1) if past.size else 1.0
    return Measurement(subjects, values, np.inf, unit, np.zeros(past.shape))


def far_share(night: Observation, finding: Finding) -> Finding:
    """Return the finding with the share of the rows that are further out than all but a few of the familiar ones."""
    rows = night.batch.vectors[finding.key[1]]
    familiar = _of_recent_nights(night.usual, finding.key[1], rows.shape[1])
    if not familiar or not len(unseen := familiar.unseen(rows)):
        return evolve(finding, figures=(TAIL,))
    is_far: Mask = familiar.distances(unseen) > np.quantile(familiar.apart, 1 - TAIL)
    return evolve(finding, figures=(float(is_far.mean()),))
