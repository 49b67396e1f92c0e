"""A ranking that can be defended: percentiles, intervals and what each column adds."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from eigenline.core import AnyArray, Array
from eigenline.core.ranking.ranks import Panel, RankedRows, percentiles, rank_intervals
from eigenline.model.model import Model
from eigenline.model.notes import Note
from eigenline.pipeline.rank import index_ranking
from eigenline.pipeline.rank.periods import Periods, rows_to_list
from eigenline.pipeline.rank.row_ranks import ranks_at
from eigenline.pipeline.score.naming import Naming, distinct_names
from eigenline.pipeline.score.scoring import ScoredRows
from eigenline.pipeline.validate.validation import Checked
from eigenline.prepare.columns import Columns
from eigenline.schemas import outputs as contracts
from eigenline.sinks.parts import Ranks
from eigenline.sources.block import Block, join
from eigenline.sources.visiting import Visitor

ADDS = "adds: "
OTHER_COLUMNS = "all other columns"
_MOST_ITEMIZED = 50
_MOST_STAND_INS = 5000


@frozen(eq=False)
class Ranking:
    """The table of ranking.csv, with the rows that it lists. Of a large table those are only its two ends."""

    frame: pd.DataFrame  # best first, and a panel's latest period first; the id is its second column
    listed: Block  # the same rows, in the same order
    rows: int
    itemized: list[str]  # what the frame says of how much it adds to the score
    since: str | None = None  # the batch that moves are measured from
    findings: Sequence[Note] = ()
    periods: Periods | None = None

    @property
    def is_complete(self) -> bool:
        """Return whether every row of the table is listed."""
        return len(self.frame) == self.rows

    @property
    def ids(self) -> pd.Series:
        """Return the column that names the listed rows."""
        return self.frame.iloc[:, 1]

    @property
    def period(self) -> str | None:
        """Return the name of the frame's period column, which follows the id, or None if it is no panel."""
        return str(self.frame.columns[2]) if self.periods else None

    @property
    def latest(self) -> "Ranking":
        """Return the ranking of a panel's latest period alone; of any other table, all of it."""
        if not self.periods:
            return self
        rows = int(self.periods.sizes[0])
        frame = self.frame[:rows]
        return evolve(self, frame=frame, listed=self.listed.take(np.arange(len(frame))), rows=rows)


def rank(
    checked: Checked,
    sample: Block,
    model: Model,
    scored: ScoredRows,
    ranks: Ranks,
    own_fit: bool,
    periods: Periods | None,
    visitor: Visitor,
) -> Ranking:
    """Return the ranking: the listed rows with their scores, rank intervals, and what each column adds.

    ``sample`` holds features.
    """
    naming = Naming(checked)
    period_of = periods.of_rows if periods else np.broadcast_to(0, checked.rows)
    if periods:
        every = np.concatenate([piece["rank"] for piece in ranks])
        listed = rows_to_list(checked, scored, periods, np.where(every, every, checked.rows), visitor)
    else:
        listed = join([scored.lists[end].rows() for end in ("top", "bottom") if end in scored.lists])
    rows, first = np.unique(naming.rows(listed), return_index=True)
    found = {name: ranks_at(ranks, name, rows, visitor) for name in ranks[0]}
    ranked: int | AnyArray = found["rank"][1]
    at_last = {
        name: np.where(column, column, count + 1) for name, (column, count) in found.items()
    }  # for a row with no index
    order = np.lexsort((at_last["rank"], period_of[rows]))
    listed, rows, places = listed.take(first[order]), rows[order], at_last["rank"][order]
    if periods:
        ranked = np.bincount(period_of, every > 0).astype(np.int64)[period_of[rows]]

    def field_of(of_listed: Array, sample: Block, values: Callable[[Block], Array]) -> RankedRows:
        if not periods:
            return RankedRows(of_listed, values(_stand_ins(sample, listed)), checked.rows)
        if len(listed) >= periods.sizes[0]:
            return Panel(of_listed, of_listed[:0], checked.rows, period_of[rows])
        latest = sample.take(np.flatnonzero(period_of[naming.rows(sample)] == 0))
        return RankedRows(of_listed, values(_stand_ins(latest, listed)), int(periods.sizes[0]))

    if model.index:
        directed = partial(model.index.structure.directed, model.preparation.encoding)
        field = field_of(directed(listed), checked.stats.sample, directed)
        score, pillars, adds = index_ranking.parts_of(model.index, field.listed)
        beside = {"rank_pca": at_last["rank_pca"][order]}
        beside |= index_ranking.places_of(model.index, field, places) | pillars
    else:
        scaled, weights = model.preparation.scaled(listed), model.ranking_weights
        if model.preparation.robust:  # the rows outside the bulk are ranked too
            field = field_of(scaled, checked.stats.in_canonical_order().sample, model.preparation.scaled)
        else:
            field = field_of(scaled, sample, lambda others: model.scaling.apply(others.values))
        score, adds = scaled @ weights, _contributions(scaled, weights, model.columns)
        fitted = model.scaling.apply(sample.values) if own_fit else _rows_like_the_reference(model)
        units = _units(sample) if periods and own_fit else None
        beside = _other_places(model, field, places, fitted, units, listed)
        beside = {name: np.minimum(column, ranked) for name, column in beside.items()}
    ours = {
        "score": score,
        "percentile": percentiles(places, ranked),
        **beside,
        "flagged": np.isin(rows, np.concatenate([part.rows[part.severity > 1] for part in scored.notable])),
        "filled_cells": model.columns.gaps(listed).sum(1),
        **{ADDS + name: amounts for name, amounts in adds.items()},
    }
    keys = [(str(naming.time_name if naming.by_date else naming.id_name), naming.labels(listed))]
    keys += [(periods.name, listed.side["period"])] if periods else []
    keys += [(naming.id_name, naming.ids(listed))] if naming.by_date else []
    names = distinct_names(["rank", "previous_rank", "move", "moved_by", *ours], [name for name, _ in keys])
    theirs = {name: cells.to_pandas(integer_object_nulls=True) for name, (_, cells) in zip(names, keys, strict=True)}
    frame = pd.DataFrame({"rank": places, **theirs, **ours})
    if (unscored := np.isnan(score)).any():
        ranked_by = ["rank", *(name for name in beside if name.startswith("rank"))]
        frame = frame.astype(dict.fromkeys(ranked_by, "Int64"))
        frame.loc[unscored, [*ranked_by, "percentile"]] = None
    contracts.RANKING.validate(frame[~unscored & (period_of[rows] == 0)])
    return Ranking(frame, listed, checked.rows, list(adds), periods=periods)


def _units(sample: Block) -> AnyArray | None:
    """Return a number for each row's id, in an order that does not depend on the table's; None without ids."""
    return (
        pd.factorize(sample.side["id"].to_pandas(), sort=True, use_na_sentinel=False)[0]
        if "id" in sample.side
        else None
    )


def _stand_ins(sample: Block, listed: Block) -> Block:
    """Return sampled rows that stand for those which are not listed."""
    others = np.flatnonzero(~np.isin(sample.position, listed.position))[: _MOST_STAND_INS * 4]
    return sample.take(others[:: max(len(others) // _MOST_STAND_INS, 1)])


def _other_places(
    model: Model, field: RankedRows, ranks: AnyArray, fitted: Array, units: AnyArray | None, listed: Block
) -> dict[str, AnyArray]:
    """Return the listed rows' rank intervals and ranks under equal weights. A row with no value could be anywhere."""
    doubt, empty = model.ranking_doubt(listed), model.columns.gaps(listed).all(1)
    standardize = model.scaling.standardize
    intervals = rank_intervals(field, ranks, model.spectrum, model.mixture, fitted, standardize, units, doubt)
    places = {}
    for source, suffix in (("both", ""), ("rows", "_by_rows"), ("columns", "_by_columns")):
        intervals[source][:, empty] = [[1], [field.rows]]
        places[f"rank_low{suffix}"], places[f"rank_high{suffix}"] = intervals[source]
    equal = model.directions if model.directions.any() else np.sign(model.ranking_weights)
    equal = equal / np.where(model.scaling.spread > 0, model.scaling.spread, np.inf)  # outliers alone may vary
    return places | {"rank_equal_weights": field.ranks(equal[None])[0].astype(np.int64)}


def _contributions(scaled: Array, weights: Array, columns: Columns) -> dict[str, Array]:
    """Return what each column adds to each row's score, with a category's levels together. They sum to it."""
    sources = np.where(
        columns.coding.linear(len(weights)), columns.labels, [origin.column for origin in columns.origins]
    )
    codes, names = pd.factorize(sources)
    itemized = np.sort(np.argsort(-np.bincount(codes, weights**2), kind="stable")[:_MOST_ITEMIZED])
    adds = {str(names[code]): scaled[:, codes == code] @ weights[codes == code] for code in itemized}
    if len(itemized) < len(names):
        adds[OTHER_COLUMNS] = scaled @ weights - sum(adds.values())
    return adds


def _rows_like_the_reference(model: Model) -> Array:
    """Return normal rows with the model's covariance, to resample its weights from, since it holds no rows."""
    spectrum = model.spectrum
    draws = np.random.default_rng(0).standard_normal((min(spectrum.rows, 1000), spectrum.loadings.shape[1]))
    return (draws - draws.mean(0)) * np.sqrt(spectrum.eigenvalues[: draws.shape[1]]) @ spectrum.loadings.T
