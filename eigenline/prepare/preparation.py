"""The one fitted object between a user's columns and the matrix that is decomposed: encode, fill, scale."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from attrs import evolve, frozen

from eigenline.core import Array, Indices
from eigenline.core.cross_validation.components import Fold
from eigenline.core.gaps.imputation import Imputer
from eigenline.core.moments import MOST_COLUMNS_FOR_MOMENTS, Digest, Moments, Rows, moments_of, stays_rows
from eigenline.core.outliers.bulk import Bulk
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import Spectrum
from eigenline.errors import InputError, option
from eigenline.prepare.columns import Columns
from eigenline.prepare.robust import Pass, bulk_only
from eigenline.prepare.stats import TableStats
from eigenline.prepare.telling import Outcomes
from eigenline.prepare.transforms import TRANSFORMS, Transform
from eigenline.sources.block import Block
from eigenline.sources.columns.codes import ranges_of


@frozen(eq=False)
class Encoding:
    """From a block to its features, with NaN for gaps."""

    columns: Columns
    transforms: Sequence[Transform] = ()

    @classmethod
    def fit(cls, columns: Columns, sample: Array) -> "Encoding":
        """Return the encoding for these columns, with its transforms fitted to the sample."""
        kinds = sorted(TRANSFORMS.keys() & set(columns.transforms.values()))
        return cls(columns, [TRANSFORMS[kind].fit(columns.slots_of(kind), sample) for kind in kinds])

    def encode(self, block: Block) -> Array:
        """Return the block's features (rows by features), with NaN for gaps."""
        columns, values = self.columns, block.values
        if not columns.are_plain:
            angles = np.radians(values[:, columns.circles])
            levels = (category.encode(block.text[category.name]) for category in columns.categories)
            gaps = [columns.names.index(name) for name in columns.telling_gaps]
            empty = columns.gaps(block)[:, gaps] if gaps else angles[:, :0]
            values = np.vstack([part.T for part in (np.asfortranarray(values), np.cos(angles), *levels, empty)]).T
            values[:, columns.circles] = np.sin(angles)
            for transform in self.transforms:
                values[:, transform.columns] = transform.apply(values[:, transform.columns])
        return values if len(columns.features) == values.shape[1] else values[:, columns.feature_positions]

    def in_own_units(self, features: Array) -> Array:
        """Return rows of features with each transform undone."""
        features, position = features.copy(), {slot: at for at, slot in enumerate(self.columns.feature_positions)}
        for transform in self.transforms:
            at = [position[slot] for slot in transform.columns]
            features[:, at] = transform.undo(features[:, at])
        return features


@frozen(eq=False)
class Preparation:
    """The fitted steps from a block to scaled features: encoding, filling gaps, and scaling."""

    encoding: Encoding
    imputer: Imputer | None  # None leaves the gaps, which scaling puts at the mean
    scaling: Scaling
    robust: bool = False  # whether it learns from the bulk of the rows alone

    @classmethod
    def fit(
        cls,
        columns: Columns,
        stats: TableStats,
        standardize: bool,
        fill: str,
        over_all_rows: Pass | None = None,
        robust: bool = False,
    ) -> tuple["Preparation", TableStats]:
        """Return the fitted preparation, and the table's statistics as features.

        Without a pass, a sample stands for the rows.

        Whole, plain columns get their imputer later, from `ready_for_gaps`: their spectrum has all that it needs.
        """
        stats = stats.in_canonical_order()
        encoding = Encoding.fit(columns, stats.sample.values)
        every_row = stats.sample
        if robust:
            stats, over_all_rows = bulk_only(encoding.encode, stats, over_all_rows)
        encoded, imputer = encoding.encode(stats.sample), None
        if fill == "model" and (not standardize or _changes(columns, stats.sample, stats.has_gaps)):
            imputer = _imputer(encoded, stats.sample.weights)
        features = _as_features(encoding, imputer, stats, encoded, over_all_rows)
        scaling = Scaling.fit(features.digest, standardize, columns.coding)
        if robust and standardize:  # a column that varies among the outliers alone takes its unit from them
            span = np.ptp(ranges_of(encoding.encode(every_row)), axis=0)
            scaling = evolve(scaling, scale=np.where((scaling.deviation == 0) & (span > 0), span, scaling.scale))
        return cls(encoding, imputer, scaling, robust), features

    def ready_for_gaps(self, fill: str, spectrum: Spectrum, sample: Array) -> "Preparation":
        """Return the preparation with the imputer that `fit` left for later, if it did. ``sample`` holds features."""
        if self.imputer or fill != "model":
            return self
        return evolve(self, imputer=Imputer.of_spectrum(spectrum, self.scaling, *ranges_of(sample)))

    def rescaled_to(self, stats: TableStats, over_all_rows: Pass | None = None) -> tuple["Preparation", TableStats]:
        """Return the preparation rescaled to new rows, and their statistics. Encoding and filling stay as fitted."""
        stats = stats.in_canonical_order()
        if self.robust:
            stats, over_all_rows = bulk_only(self.encoding.encode, stats, over_all_rows)
        features = _as_features(self.encoding, self.imputer, stats, self.encoding.encode(stats.sample), over_all_rows)
        return evolve(self, scaling=self.scaling.refit(features.digest)), features

    def for_fold(self, block: Block, outcomes: Outcomes | None, training: Indices) -> Fold:
        """Return every row's features as a fold, with all that is learned taken from the ``training`` rows."""
        train = block.take(training)
        encoding = Encoding.fit(self.columns, train.values)
        encoded = encoding.encode(block)
        if outcomes:
            outcomes.relearn(self.columns, encoded, training)
        if self.robust:
            training = training[Bulk.fit(encoded[training]).holds(encoded[training])]
            train = block.take(training)
        gappy = self.imputer is not None and self.columns.gaps(block).any()
        imputer = _imputer(encoded[training], train.weights) if gappy else None
        digest = _finished(_digest(self.columns, imputer, len(train), encoded[training], train.weights), len(train))
        return Fold(digest, self.scaling.refit(digest), _filled(self.columns, imputer, encoded))

    @property
    def columns(self) -> Columns:
        """Return the columns that it reads, and the features that they become."""
        return self.encoding.columns

    def changes(self, block: Block) -> bool:
        """Return whether it does more to these rows than choose and scale columns."""
        fills = self.imputer is not None and bool(np.isnan(block.values.sum()))
        return self.robust or _changes(self.columns, block, fills)

    def features(self, block: Block) -> Array:
        """Return the block's features, encoded and filled but not scaled (rows by features)."""
        return self.fill(self.encoding.encode(block))

    def fill(self, encoded: Array) -> Array:
        """Return encoded rows with their gaps filled, or as they are if there is no imputer."""
        return _filled(self.columns, self.imputer, encoded)

    def scaled(self, block: Block) -> Array:
        """Return the block's features as PCA decomposes them: encoded, filled and scaled."""
        return self.scaling.apply(self.features(block))


def _changes(columns: Columns, block: Block, fills: bool) -> bool:
    return fills or not columns.are_plain or "weight" in block.side


def _filled(columns: Columns, imputer: Imputer | None, encoded: Array) -> Array:
    return _as_chances(columns, encoded, imputer.fill(encoded)) if imputer else encoded


def _as_chances(columns: Columns, values: Array, filled: Array) -> Array:
    """Return the filled rows with each missing category's fills rescaled to add up to 1, as its indicators do.

    Keeping each fill in range may have spoilt that.
    """
    for levels in columns.level_groups.values() if filled is not values else ():
        chances = filled[cells := np.ix_(np.isnan(values[:, levels[0]]), levels)]
        filled[cells] = chances / np.maximum(chances.sum(1, keepdims=True), 1e-9)
    return filled


def _imputer(encoded: Array, weights: Array | None) -> Imputer:
    lowest, highest = ranges_of(encoded)
    return Imputer.fit(encoded, lowest, highest, weights)


def _as_features(
    encoding: Encoding, imputer: Imputer | None, stats: TableStats, encoded: Array, over_all_rows: Pass | None
) -> TableStats:
    """Return the table's statistics in terms of its features. ``encoded`` is the sample's rows."""
    columns, rows = encoding.columns, stats.digest.count
    if not _changes(columns, stats.sample, imputer is not None and stats.has_gaps):
        return stats.select(columns.features)
    if stats.is_complete or not over_all_rows:
        digest = _digest(columns, imputer, len(encoded), encoded, stats.sample.weights)
    else:
        digest = over_all_rows(partial(_digest_of_block, encoding, imputer, rows))
    finished = _finished(digest, rows)
    sample = evolve(stats.sample, values=_filled(columns, imputer, encoded))
    head = evolve(stats.head, values=_filled(columns, imputer, encoding.encode(stats.head)))
    weights = sample.weights_or_ones
    worth = rows * weights.mean() ** 2 / np.mean(weights**2) * (1 - columns.gaps(stats.sample).mean())  # Kish's
    features = TableStats(columns.features, finished, sample, head, nights=stats.nights, effective_rows=float(worth))
    return evolve(features, observed=np.isfinite(encoded).mean(0) if imputer else None)


def _digest_of_block(encoding: Encoding, imputer: Imputer | None, table_rows: int, block: Block) -> Digest:
    weights = block.weights
    if block.counts is not None:
        block = block.counted()
        weights = block.weights_or_ones * block.beside("count")
    return _digest(encoding.columns, imputer, table_rows, encoding.encode(block), weights)


def _digest(columns: Columns, imputer: Imputer | None, table_rows: int, values: Array, weights: Array | None) -> Digest:
    """Return the digest that encoded rows would have had with no gap: that of their fills, plus the fills' variance."""
    if weights is None and stays_rows(table_rows, values.shape[1]):
        return Rows((_filled(columns, imputer, values),))
    if values.shape[1] > MOST_COLUMNS_FOR_MOMENTS:
        raise InputError(f"Row weights take up to {MOST_COLUMNS_FOR_MOMENTS:,} features. Leave out {option('weight')}.")
    if imputer is None:
        return moments_of(values, weights)
    if table_rows < values.shape[1]:
        return moments_of(_filled(columns, imputer, values), weights)
    filled, uncertainty = imputer.complete(values, weights)
    moments = moments_of(_as_chances(columns, values, filled), weights)
    return evolve(moments, scatter=moments.scatter + uncertainty)


def _finished(digest: Digest, rows: int) -> Digest:
    return digest.counting_as(rows) if isinstance(digest, Moments) else digest
