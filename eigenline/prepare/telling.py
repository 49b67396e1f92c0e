"""What a target adds to the features: a category of many levels as its levels' averages, and a gap as a column.

Both are learned from the target, so each fold learns them again from its training rows alone.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from attrs import evolve, frozen
from scipy.special import fdtrc

from eigenline.core import Array, Indices, Mask
from eigenline.core.cross_validation.folds import FOLDS, by_hash
from eigenline.core.cross_validation.target import Target
from eigenline.prepare.categories import MISSING, Category, spellings
from eigenline.prepare.columns import Columns
from eigenline.prepare.identity import copies
from eigenline.prepare.stats import tally
from eigenline.sources.block import Block

MANY_LEVELS = 30  # with more, a column for each level would need more components than a fit keeps
_LEAST_ROWS = 3  # of a level. The average of fewer says little, and would show those rows' targets
_MOST_CLASSES = 10  # that get a column each
_CHANCE = 0.001  # the p-value under which levels or gaps count as predicting the target
_COPY = 0.999  # the share of the target that a gap explains, when it is the target again
_MOST_CODES, _MOST_CODE_ROWS, _TELLING_CODE = 200, 5000, 0.1


@frozen(eq=False)
class Outcomes:
    """Some rows, and their target as numbers: one column, or one of 0 and 1 for each of the commonest classes."""

    rows: Block
    values: Array
    names: list[str]

    @classmethod
    def of(cls, rows: Block, target: Target) -> Self:
        """Return the outcomes of rows that all have a target."""
        if target.labels is None:
            return cls(rows, target.values[:, None], [""])
        commonest = np.sort(np.argsort(-np.bincount(target.values), kind="stable")[:_MOST_CLASSES])
        classes = commonest[1:] if target.classes == 2 else commonest
        names = [f"{label:g}" if isinstance(label, float) else str(label) for label in target.labels[classes]]
        return cls(rows, (target.values[:, None] == classes).astype(float), names)

    def category(self, name: str) -> Category | None:
        """Return a text column with each level at its average outcome, or None if its levels predict nothing."""
        common, rare = spellings(tally(self.rows.text[name]), _LEAST_ROWS)
        blank = Category(name, common, rare, np.empty(0), np.zeros(len(common)), self.names)
        codes = _level_codes(blank, self.rows)
        if not _explained(codes, self.values):
            return None
        return evolve(blank, steps=_averages(codes, self.values, len(common)))

    def telling_gaps(self, names: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return the columns in which being empty predicts the target, and those in which it is the target again.

        ``names`` are those of the rows' numbers. Their text columns are tried too.
        """
        gaps = {names[at]: np.isnan(self.rows.values[:, at]) for at in _with_gaps(self.rows.values[:, : len(names)])}
        gaps |= {name: cells.is_null().to_numpy(False) for name, cells in self.rows.text.items() if cells.null_count}
        shares = {name: _explained(is_empty.astype(np.intp), self.values, len(gaps)) for name, is_empty in gaps.items()}
        telling = [name for name, share in shares.items() if 0 < share < _COPY]
        return telling, [name for name, share in shares.items() if share >= _COPY]

    def coded_categories(self, names: Sequence[str]) -> list[str]:
        """Return the columns of whole numbers that would predict far better as levels than they do as amounts."""
        numbers, outcomes, found = self.rows.values[:_MOST_CODE_ROWS], self.values[:_MOST_CODE_ROWS], []
        for at in np.flatnonzero(~(numbers[:20, : len(names)] % 1 > 0).any(0))[:_MOST_CODES]:
            known = ~np.isnan(numbers[:, at])
            levels, codes = np.unique(numbers[known, at], return_inverse=True)
            if not 2 < len(levels) <= min(known.sum() / 10, _MOST_CODES):
                continue
            handed_out = len(levels) <= MANY_LEVELS or np.ptp(levels) < 1.25 * len(levels)
            if handed_out and (share := _explained(codes, outcomes[known])):
                along = (codes - codes.mean()) / (codes.std() * np.sqrt(len(codes)))
                in_order = ((along @ outcomes[known]) ** 2).sum() / (len(codes) * outcomes[known].var(0).sum())
                if share - in_order > max(in_order, _TELLING_CODE):
                    found.append(names[at])
        return found

    @cached_property
    def _parts(self) -> Indices:
        """Return a random fold number for each row. Copies share one, since each would give the other's target away."""
        return by_hash(copies(self.rows))

    def relearn(self, columns: Columns, features: Array, training: Indices) -> None:
        """Overwrite the rows' ``features`` that come from the target with what the ``training`` rows alone show.

        A training row gets its level's average in other training rows, as a new row will, and never its own target.
        """
        outcomes, place = self.values[training], {name: at for at, name in enumerate(columns.features)}
        for category in (known for known in columns.categories if known.predicts):
            at, codes = [place[name] for name in category.feature_names], _level_codes(category, self.rows)
            trained, parts = codes[training], self._parts[training]
            if not _explained(trained, outcomes):
                features[:, at] = outcomes.mean(0)
                continue
            features[:, at] = _looked_up(codes, trained, outcomes)
            for part in (parts == number for number in range(FOLDS)):
                features[np.ix_(training[part], at)] = _looked_up(trained[part], trained[~part], outcomes[~part])
        for gap in (place[name] for name in columns.gap_features):
            if not _explained(features[training, gap].astype(np.intp), outcomes):
                features[:, gap] = 0


def _with_gaps(values: Array) -> Indices:
    return np.flatnonzero(np.isnan(values.sum(0)))


def _level_codes(category: Category, rows: Block) -> Indices:
    """Return each row's level, or MISSING if it has none of its own."""
    codes = category.codes(rows.text[category.name])
    return np.where((codes >= 0) & (codes < len(category.levels)), codes, MISSING)


def _sums(codes: Indices, outcomes: Array, levels: int) -> tuple[Array, Array, Array, Array]:
    """Return each level's size and mean offset, and the sums of squares between and within the levels."""
    known: Mask = codes >= 0
    codes, centred = codes[known], outcomes[known] - outcomes[known].mean(0)
    sizes = np.bincount(codes, minlength=levels).astype(float)
    means = np.array([np.bincount(codes, column, levels) for column in centred.T]).T / np.maximum(sizes, 1)[:, None]
    between = sizes @ means**2
    return sizes, means, between, np.maximum((centred**2).sum(0) - between, 0)


def _explained(codes: Indices, outcomes: Array, tries: int = 1) -> float:
    """Return the share of the outcomes' variance between the levels; 0 if chance could give it in so many tries."""
    levels, rows = np.count_nonzero(np.bincount(codes[codes >= 0])), np.count_nonzero(codes >= 0)
    if not 1 < levels < rows:
        return 0.0
    _, _, between, within = _sums(codes, outcomes, codes.max() + 1)
    ratios = between / (levels - 1) / np.maximum(within / (rows - levels), 1e-12 * between + 1e-300)
    if fdtrc(levels - 1, rows - levels, ratios.max()) * tries * len(ratios) > _CHANCE:
        return 0.0
    return float(between.sum() / (between + within).sum())


def _averages(codes: Indices, outcomes: Array, levels: int) -> Array:
    """Return each level's mean outcomes, drawn to the overall mean the fewer rows it has (empirical Bayes)."""
    if not (codes >= 0).any():
        return np.tile(outcomes.mean(0), (levels, 1))
    sizes, means, between, within = _sums(codes, outcomes, levels)
    used, rows = np.count_nonzero(sizes), sizes.sum()
    noise = within / max(rows - used, 1)
    signal = np.maximum(between - (used - 1) * noise, 0) / max(rows - sizes @ sizes / rows, 1)
    trust = sizes[:, None] * signal / np.maximum(sizes[:, None] * signal + noise, 1e-300)
    return outcomes[codes >= 0].mean(0) + trust * means


def _looked_up(wanted: Indices, codes: Indices, outcomes: Array) -> Array:
    """Return the average outcomes of the ``wanted`` levels among other rows; the overall mean for no level."""
    averages = _averages(codes, outcomes, max(wanted.max(initial=0), codes.max()) + 1)
    return np.vstack([averages, outcomes.mean(0)])[wanted]
