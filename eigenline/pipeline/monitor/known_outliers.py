"""Rows that were gross outliers in the reference already, such as a flagship among stores. They are no news."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenline.core import Array, Mask
from eigenline.core.outliers.gross import gross_outliers
from eigenline.core.outliers.monitor import Monitor
from eigenline.model.model import Model
from eigenline.sources.block import Block

_WORSE = 4.0  # times its severity in the reference, which is twice as far out


def find(monitor: Monitor, sample: Block, earlier: Mapping[str, float]) -> dict[str, float]:
    """Return the highest severity of each id whose rows are mostly gross outliers.

    ``earlier`` speaks for unsampled ids.
    """
    if "id" not in sample.side or not (monitor.set_aside or earlier):
        return {}
    rows = pd.DataFrame({"gross": gross_outliers(sample.values), "severity": monitor.measure(sample.values)[1]})
    by_id = rows.groupby(_ids(sample)).agg({"gross": "mean", "severity": "max"})
    unseen = {name: severity for name, severity in earlier.items() if name not in by_id.index}
    return unseen | by_id["severity"][by_id["gross"] > 0.5].to_dict()


def among(block: Block, severity: Array, known: Mapping[str, float]) -> Mask:
    """Return a mask of the rows that are known outliers, and not much worse than they were."""
    if not known or "id" not in block.side:
        return np.zeros(len(block), bool)
    return severity <= _WORSE * _ids(block).map(known).to_numpy(float)


def other_rows(model: Model, sample: Block) -> Block:
    """Return the sample without the known outliers, as the monitor's fit is. They stay if they are all there is."""
    if not model.known_outliers:
        return sample
    severity = model.monitor.measure(model.preparation.encoding.encode(sample))[1]
    news = ~among(sample, severity, model.known_outliers)
    return sample.take(np.flatnonzero(news)) if news.any() else sample


def _ids(block: Block) -> pd.Series:
    return block.side["id"].cast(pa.string()).to_pandas()
