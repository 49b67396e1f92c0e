"""Which of a batch's measures alarm: those of a size that matters, and beyond what chance or normal nights give."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen
from scipy.special import ndtri, stdtrit

from eigenline.core import Array, Indices
from eigenline.core.monitoring.monitor import Baseline, Monitor

CALIBRATION_NIGHTS = 7
HISTORY_NIGHTS = 20
_CHANCE = 0.004  # for each kind of measure, on an unchanged night
MOST_RELATIONS = 5
ALIKE = 0.03  # of two columns that only follow each other, either may be the broken one
# The smallest change that matters: standard deviations, three log ratios, degrees, and a share of the rows.
MATTERS = {"mean": 0.5, "scale": np.log(1.5), "relation": np.log(1.5), "copy": np.log(10), "angle": 10.0, "share": 0.03}
# One night cannot show how much nights differ. Were that to alarm, no night would ever get to teach it.
_MATTERS_AT_FIRST = {"mean": 1.0, "scale": np.log(2)}
_SEVERE = {"burst": (2.0, 1.5), "peak": (25.0, 4.0)}  # times the limit, and times the highest on a normal night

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


def compare(tonight: Measures, history: Sequence[Measures], monitor: Monitor) -> Changes:
    """Decide what alarms. ``history`` is the normal nights, measured against the same reference."""
    matters = MATTERS | (_MATTERS_AT_FIRST if len(history) < CALIBRATION_NIGHTS else {})

    def beyond(kind: str) -> Indices:
        if kind not in tonight:
            return np.empty(0, np.intp)
        size, error = np.abs(tonight[kind])
        past = [np.abs(night[kind][0]) / np.maximum(night[kind][1], 1e-12) for night in history if kind in night]
        over = np.flatnonzero(size > np.maximum(matters[kind], error * _errors_allowed(past, len(size))))
        return over[np.argsort(-size[over], kind="stable")]

    turned = np.empty(0, np.intp)
    if len(beyond("angle")):
        parts = tonight["turn"][0]
        turned = np.argsort(-parts, kind="stable")[: min(int((parts > parts.max() / 2).sum()), MOST_RELATIONS)]
    relations = (beyond("relation"), _come_loose(tonight, history), beyond("copy"))
    runs = {kind: tonight[kind][0, 0] for kind in _SEVERE}
    return Changes(
        mean=beyond("mean"),
        scale=beyond("scale"),
        relation=next(filter(len, relations), relations[0]),
        stuck=np.flatnonzero(tonight["stuck"][0]) if "stuck" in tonight else np.empty(0, np.intp),
        turned=turned,
        too_many=bool(len(beyond("share"))),
        too_far=too_severe(runs, history, monitor.baseline),
    )


def _come_loose(tonight: Measures, history: Sequence[Measures]) -> Indices:
    """Of the columns whose slack is beyond the normal nights', the one that follows the others worst, if that matters.

    On a short night of serial rows an error can double by chance, while the slack hardly moves. The reference's own
    error shows in every night's slack alike, so it is measured from the normal nights' mean.
    """
    past = np.array([night["slack"] for night in history if "slack" in night])
    if "slack" not in tonight or len(past) < CALIBRATION_NIGHTS:
        return np.empty(0, np.intp)
    (slack, error), worse = tonight["slack"], tonight["relation"][0]
    usual = np.average(past[:, 0], axis=0, weights=past[:, 1] ** -2.0)
    allowed = _errors_allowed(list((past[:, 0] - usual) / past[:, 1]), len(slack))
    loose = slack - usual > allowed * np.sqrt(error**2 + 1 / (past[:, 1] ** -2.0).sum(0))
    worse = np.where(loose, worse, 0)
    return np.flatnonzero(worse > max(MATTERS["relation"], worse.max() - ALIKE))


def too_severe(runs: dict[str, float], history: Sequence[Measures], baseline: Baseline) -> bool:
    for kind, (least, margin) in _SEVERE.items():
        usual = max([getattr(baseline, kind), *(night[kind][0, 0] for night in history)])
        if runs[kind] > max(least, margin * usual):
            return True
    return False


def _errors_allowed(past: Sequence[Array], columns: int) -> Array:
    """How many errors a normal night may be off: by theory at first, then by what normal nights have done."""
    level = 1 - _CHANCE / (2 * columns)
    theory = np.full(columns, 1.15 * ndtri(level))
    if not past:
        return theory
    squares = np.square(past)
    # A few nights say little about one column, so each borrows three nights' worth from all the others.
    spread = np.sqrt((squares.sum(0) + 3 * squares.mean()) / (len(past) + 3))
    if len(past) < CALIBRATION_NIGHTS:
        return theory * np.maximum(spread, 1)
    return np.maximum(stdtrit(2 * len(past) + 3, level) * spread, 0.7 * theory)
