"""Rows in time order, as a test for k may count them.

Columns that drift look related even if each drifts by itself: twenty independent random walks show four strong
components. So a test looks at two tables in which chance is as small as it assumes, and the larger answer counts. The
changes from row to row show the factors that move quickly. The levels without their trend show the slow ones, but count
only as the few independent rows that they are worth.
"""

import numpy as np

from eigenline.core import Array
from eigenline.core.lags import serial_correlation
from eigenline.core.leading import leading_axes
from eigenline.core.moments import digest
from eigenline.core.rules.evidence import Evidence
from eigenline.core.sampling import sample_positions
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import decompose
from eigenline.core.timeline import Timeline

CHANGES, LEVELS = "the changes from row to row", "the rows without their trend"
_LEAST_STEPS, _MEASURED_COLUMNS = 20, 50
_SERIAL = 0.2  # a lag-1 correlation below this, give or take its error, hardly adds to chance correlations
_MOST_FACTORS = 5
_HIDDEN_MEMORY = 4.0  # the trend and the factors that are taken out hold the slowest part of the noise too
_OF_DIFFERENCES = 1.5  # changes of independent rows overlap, and so this many are worth one


def stand_ins(evidence: Evidence, timeline: Timeline | None) -> dict[str, Evidence]:
    """Return the tables to count factors in, by what they hold. There are none if the rows are independent."""
    if timeline is None or len(timeline.steps[0]) < _LEAST_STEPS or evidence.spectrum.partial:
        return {}
    scaled, (earlier, later) = Scaling.fit(evidence.digest).apply(evidence.sample), timeline.steps
    if _persistence(scaled[timeline.order]) < _SERIAL + 2 / np.sqrt(len(scaled)):
        return {}
    levels, changes = scaled - timeline.slow_curve(scaled), scaled[later] - scaled[earlier]
    changes -= changes.mean(0)
    level_rows = len(levels) / (1 + _HIDDEN_MEMORY * (_memory(levels[timeline.order]) - 1))
    change_rows = len(changes) / max(_memory(changes), _OF_DIFFERENCES)
    return {
        CHANGES: _as_evidence(changes, change_rows, evidence),
        LEVELS: _as_evidence(levels, max(level_rows, timeline.series_count), evidence),
    }


def _persistence(rows: Array) -> float:
    """Return how strongly the most persistent tenth of the columns follow their own past, from 0 to 1."""
    return float(np.quantile(serial_correlation(rows[:, sample_positions(rows.shape[1], _MEASURED_COLUMNS)]), 0.9))


def _memory(centred: Array) -> float:
    """Return how many of these rows are worth one independent row. Only the noise counts, and not the factors."""
    factors = leading_axes(centred, min(_MOST_FACTORS, centred.shape[1] // 3))
    persistence = _persistence(centred - centred @ factors @ factors.T)
    return (1 + persistence) / (1 - persistence)


def _as_evidence(rows: Array, worth: float, like: Evidence) -> Evidence:
    rows = rows * (rows.std(0) > 1e-9)  # of a column that is all trend, only rounding is left
    scaling = Scaling.fit(moments := digest(rows))
    worth *= like.rows / like.digest.count
    return Evidence(moments, scaling, decompose(moments, scaling), rows, like.categories, worth, like.observed)
