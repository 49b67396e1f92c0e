"""A panel's periods: their order, and which of their rows ranking.csv lists."""

from collections.abc import Sequence
from functools import cached_property, partial
from operator import add

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from attrs import frozen

from eigenline.core import AnyArray, Indices
from eigenline.errors import InputError, option
from eigenline.pipeline.score.naming import Naming
from eigenline.pipeline.score.scoring import END_ROWS, ScoredRows, lists_every_row
from eigenline.pipeline.validate.validation import Checked
from eigenline.sources.block import Block, join
from eigenline.sources.files.opening import natural
from eigenline.sources.messy import dates
from eigenline.sources.table import Piece
from eigenline.sources.visiting import Visitor
from eigenline.words import quoted


@frozen(eq=False, slots=False)
class Periods:
    """A panel's period column: its name, its distinct labels, and which of them each row has."""

    name: str
    labels: pa.Array  # the latest first
    of_rows: Indices  # each row's place among the labels

    @cached_property
    def sizes(self) -> AnyArray:
        """Return the number of rows in each period, the latest first."""
        return np.bincount(self.of_rows)


def periods_of(checked: Checked, scored: ScoredRows, own_fit: bool) -> Periods | None:
    """Return a panel's periods, or None if it is no panel. A fit is refused if hardly two rows share a period."""
    if not scored.periods:
        return None
    cells, name = pa.chunked_array(scored.periods).combine_chunks(), checked.columns.side["period"]
    if own_fit and 2 * len(cells.dictionary) > len(cells):
        raise InputError(
            f"{checked.table.where}: {quoted(name)} ({option('period')}) has {len(cells.dictionary):,} values in "
            f"{len(cells):,} rows, which leaves hardly two to rank together. Choose a column such as the year, or "
            f"pass it as {option('time')}."
        )
    latest_first = np.array(_in_time(cells.dictionary, checked.table.read_options.get("dates")))[::-1]
    return Periods(name, cells.dictionary.take(latest_first), np.argsort(latest_first)[cells.indices.to_numpy()])


def _in_time(labels: pa.Array, date_order: str | None) -> Sequence[int]:
    """Return the labels' positions in time order, if they are numbers, dates or numbered names.

    Mere words, such as before and after, stay as they came.
    """
    if not pa.types.is_string(labels.type):
        return pc.sort_indices(labels).to_pylist()
    texts = labels.to_pylist()
    if all(map(dates.looks_like_date, texts)):
        seconds = dates.to_seconds(labels, dates.order_shown(labels)[0] or date_order)
        if not np.isnan(seconds).any():
            return np.argsort(seconds).tolist()
    if not all(any(map(str.isdigit, text)) for text in texts):
        return range(len(texts))
    years = pd.Series(texts).str.extract(r"((?:19|20)\d\d)")[0].fillna("")  # which come last in "Q1 2026"
    return sorted(range(len(texts)), key=lambda at: (years[at], natural(texts[at])))


def rows_to_list(checked: Checked, scored: ScoredRows, periods: Periods, ranks: AnyArray, visitor: Visitor) -> Block:
    """Return the rows for ranking.csv: all if there is room, and else the latest periods, by one more pass.

    If not even the very latest fits whole, they are its two ends.
    """
    if "bottom" not in scored.lists:
        return scored.lists["top"].rows()
    columns = len(checked.columns.features)
    whole = sum(lists_every_row(rows, columns) for rows in np.cumsum(periods.sizes))
    chosen = periods.of_rows < whole
    if not whole:
        latest = np.flatnonzero(periods.of_rows == 0)
        in_order = latest[np.argsort(ranks[latest], kind="stable")]
        chosen[in_order[:END_ROWS]] = chosen[in_order[-END_ROWS:]] = True
    return join(visitor.reduce(partial(_taken, Naming(checked), np.flatnonzero(chosen)), add, checked.table.pieces))


def _taken(naming: Naming, rows: Indices, piece: Piece) -> list[Block]:
    return [block.take(np.flatnonzero(np.isin(naming.rows(block), rows))) for block in piece.blocks()]
