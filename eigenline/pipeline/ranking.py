"""A ranking that can be defended: percentiles, intervals and what each column adds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from attrs import frozen

from eigenline.core import AnyArray, Array
from eigenline.core.ranking import Field, percentiles, rank_intervals
from eigenline.model.findings import Finding
from eigenline.model.model import Model
from eigenline.pipeline.naming import Naming, distinct_names
from eigenline.pipeline.scoring import Scored
from eigenline.pipeline.validation import Checked
from eigenline.prepare.columns import Columns
from eigenline.schemas import outputs as contracts
from eigenline.sources.block import Block, join

ADDS = "adds: "
OTHER_COLUMNS = "all other columns"
_MOST_ITEMIZED = 50
_MOST_STAND_INS = 5000


@frozen(eq=False)
class Ranking:
    frame: pd.DataFrame  # best first; the id is its second column
    listed: Block  # the same rows, in the same order
    rows: int
    itemized: list[str]  # what the frame says of how much it adds to the score
    since: str | None = None  # the batch that moves are measured from
    findings: Sequence[Finding] = ()

    @property
    def is_complete(self) -> bool:
        return len(self.frame) == self.rows

    @property
    def ids(self) -> pd.Series:
        return self.frame.iloc[:, 1]


def rank(checked: Checked, sample: Block, model: Model, scored: Scored, ranks: AnyArray, own_fit: bool) -> Ranking:
    """The table of ranking.csv. ``sample`` holds features, and ``ranks`` is of every row."""
    naming = Naming(checked)
    listed = join([scored.lists[end].rows() for end in ("top", "bottom") if end in scored.lists])
    rows, first = np.unique(naming.rows(listed), return_index=True)
    order = np.argsort(ranks[rows], kind="stable")
    listed, rows = listed.take(first[order]), rows[order]
    scaled, weights, gaps = model.preparation.scaled(listed), model.ranking_weights, model.columns.gaps(listed)

    others = sample.values[~np.isin(sample.position, listed.position)][: _MOST_STAND_INS * 4]
    field = Field(scaled, model.scaling.apply(others[:: max(len(others) // _MOST_STAND_INS, 1)]), checked.rows)
    fitted = model.scaling.apply(sample.values) if own_fit else _rows_like_the_reference(model)
    intervals = rank_intervals(field, ranks[rows], model.spectrum, model.mixture, fitted, model.scaling.standardize)
    for interval in intervals.values():  # nothing is known of a row with no values
        interval[:, gaps.all(1)] = [[1], [checked.rows]]
    equal = model.directions if model.directions.any() else np.sign(weights)
    ours = {
        "score": scaled @ weights,
        "percentile": percentiles(ranks[rows], checked.rows),
        "rank_low": intervals["both"][0],
        "rank_high": intervals["both"][1],
        "rank_low_by_rows": intervals["rows"][0],
        "rank_high_by_rows": intervals["rows"][1],
        "rank_low_by_columns": intervals["columns"][0],
        "rank_high_by_columns": intervals["columns"][1],
        "rank_equal_weights": field.ranks((equal / model.scaling.spread)[None])[0].astype(np.int64),
        "flagged": np.concatenate(scored.severity)[rows] > 1,
        "filled_cells": gaps.sum(1),
    }
    adds = _contributions(scaled, weights, model.columns)
    ours |= {ADDS + name: amounts for name, amounts in adds.items()}
    id_name = distinct_names(["rank", "previous_rank", "move", "moved_by", *ours], [naming.id_name])[0]
    frame = pd.DataFrame(
        {"rank": ranks[rows].astype(np.int64), id_name: naming.ids(listed).to_pandas(integer_object_nulls=True), **ours}
    )
    return Ranking(contracts.RANKING.validate(frame), listed, checked.rows, list(adds))


def _contributions(scaled: Array, weights: Array, columns: Columns) -> dict[str, Array]:
    """What each column adds to the score, with a category's levels together. They sum to it."""
    own = np.where(columns.coding.linear(len(weights)), columns.features, [each.column for each in columns.origins])
    codes, names = pd.factorize(own)
    itemized = np.sort(np.argsort(-np.bincount(codes, weights**2), kind="stable")[:_MOST_ITEMIZED])
    adds = {str(names[code]): scaled[:, codes == code] @ weights[codes == code] for code in itemized}
    if len(itemized) < len(names):
        adds[OTHER_COLUMNS] = scaled @ weights - sum(adds.values())
    return adds


def _rows_like_the_reference(model: Model) -> Array:
    """A model holds no rows, so its weights are resampled from normal rows with its covariance."""
    spectrum = model.spectrum
    draws = np.random.default_rng(0).standard_normal((min(spectrum.rows, 1000), spectrum.loadings.shape[1]))
    return (draws - draws.mean(0)) * np.sqrt(spectrum.eigenvalues[: draws.shape[1]]) @ spectrum.loadings.T
