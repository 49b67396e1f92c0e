"""How a batch differs from the reference, and whether that is more than normal nights do.

Each measure has a size, in a unit that an operator can judge, and an error: how far chance moves it, given the
row counts and how strongly rows follow each other. An alarm needs a size that matters and many errors' worth.
"""

from collections.abc import Sequence

import numpy as np
from attrs import frozen
from scipy.special import ndtri, stdtrit

from eigenline.core import Array, Indices
from eigenline.core.moments import digest
from eigenline.core.monitoring.limits import BURST_ROWS
from eigenline.core.monitoring.monitor import Baseline, Monitor, highest_run
from eigenline.core.orientation import principal_angles, tied_groups
from eigenline.core.scaling import Scaling, is_constant
from eigenline.core.spectrum import decompose

CALIBRATION_NIGHTS = 7
HISTORY_NIGHTS = 20
LEAST_ROWS = 10  # for a spread or a structure to be measured
_CHANCE = 0.004  # for each kind of measure, on an unchanged night
_EPISODE_SHARE = 0.25  # fewer flagged rows than this are an episode, and the night is judged without them
_STUCK_CHANCE = 1e-7
_MOST_RELATIONS = 5
# The smallest change that matters: standard deviations, two log ratios, degrees, and a share of the rows.
_MATTERS = {"mean": 0.5, "scale": np.log(1.5), "relation": np.log(1.5), "angle": 10.0, "share": 0.03}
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
    rows: bool  # too many flagged, or too far out


def measure(monitor: Monitor, sample: Array, severity: Array) -> Measures:
    """Measure a batch from a sample of its rows and the severity of every row."""
    detector, baseline = monitor.detector, monitor.baseline
    flagged_share = float((severity > 1).mean())
    runs = {"burst": highest_run(severity, BURST_ROWS), "peak": highest_run(severity, 1)}
    unusual = flagged_share > monitor.rate + _MATTERS["share"] or _too_severe(runs, [], baseline)
    whole = own = digest(sample)
    if unusual and flagged_share < _EPISODE_SHARE and (calm := monitor.measure(sample)[1] <= 1).any():
        sample = sample[calm]
        own = digest(sample)
    rows = len(sample)
    unit = np.where(detector.scaling.deviation > 0, detector.scaling.deviation, detector.scaling.scale)
    observed = np.maximum(own.observed, 1)
    scarcity = 1 / observed + 1 / detector.spectrum.rows
    for_means = (1 + baseline.serial) / (1 - baseline.serial) * scarcity
    for_spreads = np.sqrt(baseline.persistence * scarcity * (baseline.kurtosis - 1) / 4)
    shift = np.where(own.observed > 0, own.mean.minus(detector.scaling.mean) / unit, 0)
    typical = float(np.quantile(baseline.persistence, 0.75))
    share_error = np.sqrt(typical * (2 * monitor.rate / len(severity) + 2 * monitor.rate / detector.spectrum.rows))
    measures = {
        "mean": np.array([shift, np.sqrt(for_means)]),
        "share": np.array([[max(flagged_share - monitor.rate, 0)], [share_error + 0.5 / len(severity)]]),
        **{kind: np.array([[highest], [0]]) for kind, highest in runs.items()},
    }
    if rows < LEAST_ROWS:
        return measures

    spread = np.sqrt(own.variance * (rows - 1) / np.maximum(observed - 1, 1))
    comparable = (detector.scaling.deviation > 0) & (own.observed >= LEAST_ROWS)
    still = comparable & is_constant(own)
    # A set point, or a rare event that did not happen tonight, is no stuck sensor.
    stuck = still & is_constant(whole) & (baseline.repeats ** (observed - 1) < _STUCK_CHANCE)
    ratio = np.log(np.where(comparable & ~still, spread / unit, 1))
    measures["stuck"] = np.array([stuck, np.zeros(len(stuck))], dtype=np.float64)
    measures["scale"] = np.array([ratio, for_spreads])
    scaled = monitor.scaled(sample)
    relation_error = np.sqrt(np.maximum(baseline.persistence, typical) * scarcity * (baseline.kurtosis - 1) / 4)
    measures["relation"] = np.array(
        [_broken_relations(monitor, scaled - scaled.mean(0), relation_error), relation_error]
    )
    return measures | _angles(monitor, scaled, typical * (1 / rows + 1 / detector.spectrum.rows))


def _broken_relations(monitor: Monitor, centred: Array, errors: Array) -> Array:
    """The log of how much worse each column follows the others than it did.

    One broken column spoils the prediction of its neighbours too, so it is repaired before they are measured.
    """
    index = monitor.detector.relations(monitor.watched)
    usual = np.maximum(monitor.baseline.surprise, np.sqrt(monitor.detector.least_variance) * 10)
    found = np.zeros(centred.shape[1])
    broken: list[int] = []
    while True:
        repaired = index.rebuild(centred, np.tile(broken, (len(centred), 1))) if broken else centred
        worse = np.log(np.maximum(index.surprises(repaired).std(0) / usual, 1))
        worst = int(worse.argmax())
        if worse[worst] < max(_MATTERS["relation"], 3 * errors[worst]) or len(broken) == _MOST_RELATIONS:
            return np.maximum(found, worse)
        # Of two columns that only follow each other, either may be the broken one.
        alike = worse > worse[worst] - 0.03
        found[alike] = np.maximum(found[alike], worse[alike])
        broken.append(worst)


def _angles(monitor: Monitor, scaled: Array, scarcity: float) -> Measures:
    """The largest principal angle between the kept components then and now, and each column's part in it."""
    reference, k = monitor.detector.spectrum, monitor.detector.k
    variances = reference.eigenvalues[: reference.rank]
    # Which of several near-tied components falls inside k is chance, so the batch may use any of them.
    reach = next(group.stop for group in tied_groups(variances, 1 / scarcity) if k - 1 in group)
    # With each column at the reference's spread, so that a change of scale is not told twice.
    spread = scaled.std(0)
    summary = digest(
        scaled
        * np.where(
            spread > 1e-9 * monitor.detector.scaling.spread, monitor.detector.scaling.spread / (spread + 1e-300), 0
        )
    )
    own = decompose(summary, Scaling.fit(summary, standardize=False), reach).loadings[:, :reach]
    if own.shape[1] < k:
        return {}
    kept = reference.loadings[:, :k]
    inside, outside = variances[:k, None], variances[reach:]
    chance = np.sqrt(scarcity * (inside * outside / (inside - outside) ** 2).sum(1).max())
    return {
        "angle": np.array([principal_angles(kept, own)[:1], [np.degrees(np.arctan(chance))]]),
        "turn": np.array([((kept - own @ (own.T @ kept)) ** 2).sum(1), np.zeros(len(kept))]),
    }


def compare(tonight: Measures, history: Sequence[Measures], monitor: Monitor) -> Changes:
    """Decide what alarms. ``history`` is the normal nights, measured against the same reference."""
    matters = _MATTERS | (_MATTERS_AT_FIRST if len(history) < CALIBRATION_NIGHTS else {})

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
        turned = np.argsort(-parts, kind="stable")[: min(int((parts > parts.max() / 2).sum()), _MOST_RELATIONS)]
    runs = {kind: tonight[kind][0, 0] for kind in _SEVERE}
    return Changes(
        mean=beyond("mean"),
        scale=beyond("scale"),
        relation=beyond("relation"),
        stuck=np.flatnonzero(tonight["stuck"][0]) if "stuck" in tonight else np.empty(0, np.intp),
        turned=turned,
        rows=bool(len(beyond("share"))) or _too_severe(runs, history, monitor.baseline),
    )


def _too_severe(runs: dict[str, float], history: Sequence[Measures], baseline: Baseline) -> bool:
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
