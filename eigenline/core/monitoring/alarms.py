"""Which of a batch's measures alarm: those of a size that matters, and beyond chance."""

import numpy as np
from attrs import frozen
from scipy.special import ndtri

from eigenline.core import Array, Indices
from eigenline.core.monitoring.monitor import Monitor, ReferenceNoise

_CHANCE = 0.004  # for each kind of measure, on an unchanged batch
MOST_RELATIONS = 5
ALIKE = 0.03  # of two columns that only follow each other, either may be the broken one
# The smallest change that matters: standard deviations, three log ratios, degrees, and a share of the rows.
# One reference cannot show how much batches differ, so the first two are large.
MATTERS = {"mean": 1.0, "scale": np.log(2), "relation": np.log(1.5), "copy": np.log(10), "angle": 10.0, "share": 0.03}
_SEVERE = {"burst": (2.0, 1.5), "peak": (25.0, 4.0)}  # times the limit, and times the reference's highest

Measures = dict[str, Array]  # for each kind, sizes in the first row and errors in the second


@frozen(eq=False)
class Changes:
    """The measures that alarm. Columns are listed largest change first."""

    mean: Indices
    scale: Indices
    relation: Indices
    stuck: Indices
    turned: Indices  # the columns behind a change of the principal angles
    too_many: bool  # rows flagged
    too_far: bool  # one row, or a few together

    @property
    def rows(self) -> bool:
        return self.too_many or self.too_far


def compare(batch: Measures, monitor: Monitor) -> Changes:
    """Decide what alarms when a batch has only the reference to be held against."""

    def beyond(kind: str) -> Indices:
        if kind not in batch:
            return np.empty(0, np.intp)
        size, error = np.abs(batch[kind])
        over = np.flatnonzero(size > np.maximum(MATTERS[kind], error * 1.15 * ndtri(1 - _CHANCE / (2 * len(size)))))
        return over[np.argsort(-size[over], kind="stable")]

    turned = np.empty(0, np.intp)
    if len(beyond("angle")):
        parts = batch["turn"][0]
        turned = np.argsort(-parts, kind="stable")[: min(int((parts > parts.max() / 2).sum()), MOST_RELATIONS)]
    relations = (beyond("relation"), beyond("copy"))
    runs = {kind: batch[kind][0, 0] for kind in _SEVERE}
    return Changes(
        mean=beyond("mean"),
        scale=beyond("scale"),
        relation=next(filter(len, relations), relations[0]),
        stuck=np.flatnonzero(batch["stuck"][0]) if "stuck" in batch else np.empty(0, np.intp),
        turned=turned,
        too_many=bool(len(beyond("share"))),
        too_far=too_severe(runs, monitor.baseline),
    )


def too_severe(runs: dict[str, float], baseline: ReferenceNoise) -> bool:
    return any(runs[kind] > max(least, margin * getattr(baseline, kind)) for kind, (least, margin) in _SEVERE.items())
