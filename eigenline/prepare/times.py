"""The times of a table's rows: those of its time column, or else the dates that name the rows."""

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenline.core import Indices
from eigenline.core.timeline import Timeline, is_panel
from eigenline.prepare.columns import Columns
from eigenline.sources.block import Block
from eigenline.sources.columns.keys import Key
from eigenline.sources.messy import dates


def time_column(columns: Columns) -> str | None:
    """Return the name of the column that orders the rows, if there is one."""
    naming = columns.side.get("id", "")
    return columns.side.get("time") or (naming if columns.excluded.get(naming, "").startswith(Key.DATE) else None)


def timeline_of(sample: Block, columns: Columns) -> Timeline | None:
    """Return where the sampled rows stand in time, or None if they have no times. Ids that repeat make a panel."""
    if sample.times is not None:
        return Timeline(sample.times, _series(sample))
    if not time_column(columns) or "id" not in sample.side:
        return None
    text = sample.side["id"].cast(pa.string())
    is_dated = bool(pd.isna(pd.to_numeric(text[0].as_py(), errors="coerce")))  # years are numbers
    if is_dated:
        times = dates.to_seconds(text, dates.order_shown(text)[0])
    else:
        times = np.asarray(pd.to_numeric(text.to_pandas(), errors="coerce"), float)
    return Timeline(times, np.zeros(len(sample), np.intp), is_dated) if np.isfinite(times).all() else None


def _series(sample: Block) -> Indices:
    if "id" in sample.side:
        numbers, distinct = pd.factorize(sample.beside("id"), use_na_sentinel=False)
        if is_panel(len(distinct), len(sample)):
            return numbers
    return np.zeros(len(sample), np.intp)
