"""The one fitted object between a user's columns and the matrix that is decomposed: encode, fill, scale."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from attrs import evolve, frozen

from eigenline.core import Array, Indices
from eigenline.core.cross_validation.components import Fold
from eigenline.core.imputation import Imputer
from eigenline.core.moments import MOST_COLUMNS_FOR_MOMENTS, Digest, Moments, Rows, moments_of, stays_rows
from eigenline.core.scaling import Scaling
from eigenline.errors import InputError
from eigenline.prepare.columns import Columns
from eigenline.prepare.stats import TableStats
from eigenline.prepare.transforms import TRANSFORMS, Transform
from eigenline.sources.block import Block

# Digests each block of a table with the given function, and merges the digests.
Pass = Callable[[Callable[[Block], Digest]], Digest]


@frozen(eq=False)
class Encoding:
    """From a block to its features, with NaN for gaps."""

    columns: Columns
    transforms: Sequence[Transform] = ()

    @classmethod
    def fit(cls, columns: Columns, sample: Array) -> "Encoding":
        kinds = sorted(TRANSFORMS.keys() & set(columns.transforms.values()))
        return cls(columns, [TRANSFORMS[kind].fit(columns.slots_of(kind), sample) for kind in kinds])

    def encode(self, block: Block) -> Array:
        columns, values = self.columns, block.values
        if not columns.are_plain:
            angles = np.radians(values[:, columns.circles])
            levels = (category.encode(block.text[category.name]) for category in columns.categories)
            values = np.hstack([values, np.cos(angles), *levels])
            values[:, columns.circles] = np.sin(angles)
            for transform in self.transforms:
                values[:, transform.columns] = transform.apply(values[:, transform.columns])
        return values if len(columns.features) == values.shape[1] else values[:, columns.feature_positions]

    def in_own_units(self, features: Array) -> Array:
        """Rows of features with each transform undone."""
        features, position = features.copy(), {slot: at for at, slot in enumerate(self.columns.feature_positions)}
        for transform in self.transforms:
            at = [position[slot] for slot in transform.columns]
            features[:, at] = transform.undo(features[:, at])
        return features


@frozen(eq=False)
class Preparation:
    encoding: Encoding
    imputer: Imputer | None  # None leaves the gaps, which scaling puts at the mean
    scaling: Scaling

    @classmethod
    def fit(
        cls, columns: Columns, stats: TableStats, standardize: bool, fill: str, over_all_rows: Pass | None = None
    ) -> tuple["Preparation", TableStats]:
        """The preparation, and the table's statistics as features. Without a pass, a sample stands for the rows."""
        stats = stats.in_canonical_order()
        encoding = Encoding.fit(columns, stats.sample.values)
        imputer = _imputer(encoding, stats.sample) if fill == "model" else None
        features = _as_features(encoding, imputer, stats, over_all_rows)
        return cls(encoding, imputer, Scaling.fit(features.digest, standardize, columns.coding)), features

    def rescaled_to(self, stats: TableStats, over_all_rows: Pass | None = None) -> tuple["Preparation", TableStats]:
        """As `fit`, for new rows that are encoded and filled as the fitted ones were."""
        features = _as_features(self.encoding, self.imputer, stats.in_canonical_order(), over_all_rows)
        return evolve(self, scaling=self.scaling.refit(features.digest)), features

    def for_fold(self, block: Block, training: Indices) -> Fold:
        """The same features of every row, with all that is learned from data learned from the ``training`` rows."""
        train = block.take(training)
        encoding = Encoding.fit(self.columns, train.values)
        gappy = self.imputer is not None and self.columns.gaps(block).any()
        imputer = _imputer(encoding, train) if gappy else None
        digest = _finished(_digest(encoding, imputer, len(train), train), len(train))
        return Fold(digest, self.scaling.refit(digest), _features(encoding, imputer, block))

    @property
    def columns(self) -> Columns:
        return self.encoding.columns

    def changes(self, block: Block) -> bool:
        """Whether it does more to these rows than choose and scale columns."""
        return _changes(self.columns, block, self.imputer is not None and bool(np.isnan(block.values.sum())))

    def features(self, block: Block) -> Array:
        """Encoded and filled, but not scaled."""
        return _features(self.encoding, self.imputer, block)

    def fill(self, encoded: Array) -> Array:
        return _filled(self.columns, self.imputer, encoded)

    def scaled(self, block: Block) -> Array:
        return self.scaling.apply(self.features(block))


def _changes(columns: Columns, block: Block, fills: bool) -> bool:
    return fills or not columns.are_plain or "weight" in block.side


def _features(encoding: Encoding, imputer: Imputer | None, block: Block) -> Array:
    return _filled(encoding.columns, imputer, encoding.encode(block))


def _filled(columns: Columns, imputer: Imputer | None, encoded: Array) -> Array:
    return _as_chances(columns, encoded, imputer.fill(encoded)) if imputer else encoded


def _as_chances(columns: Columns, values: Array, filled: Array) -> Array:
    """The fills of a missing category add up to 1, as its indicators do. Keeping each in range may have spoilt that."""
    for levels in columns.level_groups.values() if filled is not values else ():
        cells = np.ix_(np.isnan(values[:, levels[0]]), levels)
        filled[cells] /= np.maximum(filled[cells].sum(1, keepdims=True), 1e-9)
    return filled


def _imputer(encoding: Encoding, sample: Block) -> Imputer:
    values = encoding.encode(sample)
    return Imputer.fit(values, np.fmin.reduce(values), np.fmax.reduce(values), sample.weights)


def _as_features(
    encoding: Encoding, imputer: Imputer | None, stats: TableStats, over_all_rows: Pass | None
) -> TableStats:
    columns, rows = encoding.columns, stats.digest.count
    if not _changes(columns, stats.sample, imputer is not None and stats.has_gaps):
        return stats.select(columns.features)
    if stats.is_complete or not over_all_rows:
        digest = _digest(encoding, imputer, len(stats.sample), stats.sample)
    else:
        digest = over_all_rows(partial(_digest, encoding, imputer, rows))
    finished = _finished(digest, rows)
    sample, head = (evolve(own, values=_features(encoding, imputer, own)) for own in (stats.sample, stats.head))
    weights = sample.weights_or_ones
    worth = rows * weights.mean() ** 2 / np.mean(weights**2) * (1 - columns.gaps(stats.sample).mean())  # Kish's
    features = TableStats(columns.features, finished, sample, head, nights=stats.nights, effective_rows=float(worth))
    return evolve(features, observed=np.isfinite(encoding.encode(stats.sample)).mean(0) if imputer else None)


def _digest(encoding: Encoding, imputer: Imputer | None, table_rows: int, block: Block) -> Digest:
    """The moments that the block would have had with no gap: those of its fills, and what they are unsure of."""
    values, weights = encoding.encode(block), block.weights
    if weights is None and stays_rows(table_rows, values.shape[1]):
        return Rows((_features(encoding, imputer, block),))
    if values.shape[1] > MOST_COLUMNS_FOR_MOMENTS:
        raise InputError(f"Row weights take up to {MOST_COLUMNS_FOR_MOMENTS:,} features. Leave out --weight.")
    if imputer is None:
        return moments_of(values, weights)
    if table_rows < values.shape[1]:
        return moments_of(_features(encoding, imputer, block), weights)
    filled, uncertainty = imputer.complete(values, weights)
    moments = moments_of(_as_chances(encoding.columns, values, filled), weights)
    return evolve(moments, scatter=moments.scatter + uncertainty)


def _finished(digest: Digest, rows: int) -> Digest:
    if not digest.count:
        raise InputError("Every row has the weight 0. Check the column in --weight.")
    return digest.counting_as(rows) if isinstance(digest, Moments) else digest
