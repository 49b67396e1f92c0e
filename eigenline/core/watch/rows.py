"""Which of tonight's rows are flagged: those far from the baseline's PCA, and those with one cell far from its row."""

import numpy as np
from attrs import frozen
from scipy.special import chdtri

from eigenline.core import AnyArray, Array, Indices, Mask, robust
from eigenline.core.watch.baseline import Baseline
from eigenline.core.watch.comparison import Comparison
from eigenline.core.watch.relations import Relations

_MARGIN, _CELL_MARGIN = 1.25, 1.5
_LEAST_FOR_DRIFT = 20  # rows
_LEAST_CELL = 4.0  # standard errors
_MOST_KNOWN, _KNOWN_NIGHTS = 200, 5
_WORSE = 4.0  # times an id's usual distance, which is twice as far out


@frozen(eq=False)
class Flags:
    """One number of each kind for every row of a night."""

    severity: AnyArray  # over 1 for a flagged row
    distance: AnyArray  # squared Mahalanobis
    blamed: AnyArray  # the column most to blame, or -1
    high: Mask  # whether that column is higher than its row predicts
    ids: AnyArray | None


@frozen(eq=False)
class RowLimits:
    """Judges any number of tonight's rows, block by block."""

    relations: Relations
    ignored: Mask
    drift: Array  # tonight's ordinary move from the baseline, scaled, which is held against no row
    distance: float
    cells: Array  # for each column's distance from what the rest of its row predicts, in standard errors

    def scaled(self, values: Array, clock: Array | None) -> Array:
        return self.relations.filled(self.relations.scaled(np.where(self.ignored, np.nan, values), clock) - self.drift)

    def measure(self, values: Array, clock: Array | None) -> tuple[Array, Array, Array]:
        """Each row's severity and squared distance, and each cell's standard errors from its prediction."""
        index, scaled = self.relations.index, self.scaled(values, clock)
        pull = index.times(scaled)
        distance, cells = np.einsum("ij,ij->i", pull, scaled), np.abs(pull) / np.sqrt(index.diagonal)
        return np.maximum(distance / self.distance, (cells / self.cells).max(1) ** 2), distance, cells

    def blame(self, values: Array, clock: Array | None) -> tuple[Indices, Array]:
        """Up to three columns for each row (-1 for none), and the value that the rest of the row expects in each."""
        relations, scaled = self.relations, self.scaled(values, clock)
        blamed, expected = relations.index.blame(scaled, self.distance)
        usual = np.broadcast_to(relations.usual_at(clock) + self.drift, scaled.shape)
        expected += np.take_along_axis(usual, blamed, 1)
        return blamed, expected * relations.scale[blamed] + relations.centre[blamed]

    def flags(self, values: Array, clock: Array | None, ids: AnyArray | None) -> Flags:
        severity, distance, _ = self.measure(values, clock)
        blamed, high, flagged = np.full(len(values), -1, np.int32), np.zeros(len(values), bool), severity > 1
        if flagged.any():
            index = self.relations.index
            pull = index.times(self.scaled(values[flagged], None if clock is None else clock[flagged]))
            blamed[flagged] = (pull**2 / index.diagonal).argmax(1)
            high[flagged] = pull[np.arange(len(pull)), blamed[flagged]] > 0
        return Flags(severity, distance, blamed, high, ids)


def row_limits(compared: Comparison, moved: Mask, rate: float) -> RowLimits:
    """The distance that a share ``rate`` of the rows passed on recent nights. Columns that ``moved`` have no drift."""
    baseline, rows = compared.baseline, compared.tonight.rows
    drift = np.nan_to_num(robust.median(compared.scaled)) * ~moved * (rows >= _LEAST_FOR_DRIFT)
    normal = float(chdtri(max((baseline.relations.scale > 0).sum(), 1), rate))
    calm = ~baseline.in_episode
    tails = baseline.fit("tail")[calm]
    nights = max(int(robust.known(tails)[0]), 1)
    # A short night's tail is its worst row, and most such nights should have none flagged.
    usual = robust.quantile(tails, max(0.5, 1 - rows * rate))[0] * _MARGIN
    enough = bool(usual == usual) and nights * rows * rate > 3
    # The first nights have not shown how far their smoothest column may wander.
    doubt = 1 + 1 / nights**2 + baseline.wandering.max() ** 2 / nights**3
    distance = np.fmax(usual, normal * (0.25 if enough else 1)) * doubt
    cells = robust.quantile(baseline.fit("cell peak", by_column=True)[calm], max(0.75, 1 - rows * rate / 2))
    cells *= _CELL_MARGIN * (np.sqrt(doubt) + 2 / nights)
    cells = np.where(cells == cells, np.maximum(cells, _LEAST_CELL), np.inf)
    return RowLimits(baseline.relations, compared.ignored, drift, float(distance), cells)


def outliers_by_id(flags: Flags, first_night: bool) -> dict[int, float]:
    """A first night's rows have bent the fit that measures them, and will seem further out tomorrow."""
    if flags.ids is None:
        return {}
    far = np.flatnonzero(flags.severity > 0.5)
    far = far[np.argsort(flags.distance[far], kind="stable")][-_MOST_KNOWN:]
    return dict(
        zip(flags.ids[far].tolist(), (flags.distance[far] * (_WORSE if first_night else 1)).tolist(), strict=True)
    )


def are_news(distance: AnyArray, ids: AnyArray | None, baseline: Baseline) -> Mask:
    """A row is no news if its id was about as far out on most of the last nights, like a flagship among stores."""
    news, recent = np.ones(len(distance), bool), [night.outliers for night in baseline.nights[-_KNOWN_NIGHTS:]]
    if ids is not None:
        for at in np.flatnonzero(np.isin(ids, [name for night in recent for name in night])):
            usual = sorted(night.get(int(ids[at]), 0) for night in recent)[(len(recent) - 1) // 2]
            news[at] = distance[at] > _WORSE * usual
    return news
