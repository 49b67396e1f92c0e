"""How a batch differs from the reference.

Each measure has a size, in a unit that an operator can judge, and an error: how far chance moves it, given the
row counts and how strongly rows follow each other.
"""

import numpy as np

from eigenline.core import Array, Mask
from eigenline.core.moments import digest
from eigenline.core.monitoring.alarms import ALIKE, MATTERS, MOST_RELATIONS, Measures, too_severe
from eigenline.core.monitoring.limits import BURST_ROWS
from eigenline.core.monitoring.monitor import Monitor, ReferenceNoise, highest_run
from eigenline.core.orientation import principal_angles, tied_groups
from eigenline.core.robust import longest_run
from eigenline.core.scaling import Scaling, is_constant
from eigenline.core.spectrum import decompose

LEAST_ROWS = 10  # for a spread or a structure to be measured
_EPISODE_SHARE = 0.25  # fewer flagged rows than this are an episode, and the night is judged without them
_STUCK_CHANCE = 1e-7
_MOST_PAIRED_COLUMNS = 1000
_CLOSEST = 0.9999  # a correlation past which only rounding differs


def measure(monitor: Monitor, sample: Array, severity: Array, count: int) -> Measures:
    """Measure a batch of ``count`` rows from a sample and their severity, which may skip most rows under the limit."""
    detector, baseline = monitor.detector, monitor.baseline
    flagged_share = float((severity > 1).sum() / count)
    runs = {"burst": highest_run(severity, BURST_ROWS), "peak": highest_run(severity, 1)}
    unusual = flagged_share > monitor.rate + MATTERS["share"] or too_severe(runs, baseline)
    whole = own = digest(sample)
    frozen = _frozen_share(sample, baseline)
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
    share_error = np.sqrt(typical * (2 * monitor.rate / count + 2 * monitor.rate / detector.spectrum.rows))
    measures = {
        "mean": np.array([shift, np.sqrt(for_means)]),
        "share": np.array([[max(flagged_share - monitor.rate, 0)], [share_error + 0.5 / count]]),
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
    measures["stuck"] = np.array([np.maximum(stuck, frozen * comparable), np.zeros(len(stuck))])
    measures["scale"] = np.array([ratio, for_spreads])
    scaled = monitor.scaled(sample)
    persistence = np.maximum(baseline.persistence, typical)
    relation_error = np.sqrt(persistence * scarcity * (baseline.kurtosis - 1) / 4)
    present = ~np.isnan(sample)
    centred = scaled - scaled.mean(0, where=present | ~present.any(0))
    worse = _broken_relations(monitor, centred, present, relation_error)
    measures["relation"] = np.array([worse, relation_error])
    if centred.shape[1] <= _MOST_PAIRED_COLUMNS:
        # The error is Fisher's, and half as much again, since each column's size is the largest of many.
        measures["copy"] = np.array([_copies(monitor, sample, centred), 1.5 * np.sqrt(persistence / (rows - 3))])
    return measures | _angles(monitor, scaled, typical * (1 / rows + 1 / detector.spectrum.rows))


def _frozen_share(sample: Array, baseline: ReferenceNoise) -> Array:
    """The share of the rows in each column's longest run of one value, where the reference explains no such run."""
    longest = longest_run(sample)[0]
    # Were a table merely sorted, a value that fills a share of the rows would repeat in that share squared.
    unexplained = (longest >= LEAST_ROWS) & (longest / len(sample) > 1.5 * np.sqrt(baseline.repeats))
    return unexplained * longest / len(sample)


def _broken_relations(monitor: Monitor, centred: Array, present: Mask, errors: Array) -> Array:
    """The log of how much worse each column follows the others than it did.

    One broken column spoils the prediction of its neighbours, and of any gaps, so it is repaired first.
    """
    index = monitor.detector.relations(monitor.watched)
    found = np.zeros(centred.shape[1])
    broken: list[int] = []
    while True:
        repaired = index.fill_gaps(centred, ~present | np.isin(range(len(found)), broken)) if broken else centred
        surprise = np.ma.masked_array(index.surprises(repaired), ~present).std(0).filled(0)
        worse = np.log(np.maximum(surprise / _usual_surprise(monitor), 1))
        worst = int(worse.argmax())
        if worse[worst] < max(MATTERS["relation"], 3 * errors[worst]) or len(broken) == MOST_RELATIONS:
            return np.maximum(found, worse)
        alike = worse > worse[worst] - ALIKE
        found[alike] = np.maximum(found[alike], worse[alike])
        broken.append(worst)


def _copies(monitor: Monitor, sample: Array, centred: Array) -> Array:
    """The most that each column's correlation with another has risen, in Fisher's z.

    A column that had no relations and now repeats another breaks none, so no other measure shows it.
    """

    def closeness(root: Array) -> Array:
        unit = root / np.maximum(np.linalg.norm(root, axis=0), 1e-150)
        return np.arctanh(np.minimum(np.abs(unit.T @ unit), _CLOSEST))

    spectrum = monitor.detector.spectrum
    before = closeness((spectrum.loadings * np.sqrt(spectrum.eigenvalues[: spectrum.loadings.shape[1]])).T)
    # Columns of a few values, such as rare events, can agree by chance.
    varied = (np.diff(np.sort(sample, 0), axis=0) > 0).sum(0) >= LEAST_ROWS - 1
    risen = closeness(centred * varied) - before
    np.fill_diagonal(risen, 0)
    return risen.max(1)


def _usual_surprise(monitor: Monitor) -> Array:
    return np.maximum(monitor.baseline.surprise, np.sqrt(monitor.detector.least_variance) * 10)


def _angles(monitor: Monitor, scaled: Array, scarcity: float) -> Measures:
    """The largest principal angle between the kept components then and now, and each column's part in it."""
    reference, k = monitor.detector.spectrum, monitor.detector.k
    variances = reference.eigenvalues[: reference.rank]
    # Which of several near-tied components falls inside k is chance, so the batch may use any of them.
    reach = next(group.stop for group in tied_groups(variances, 1 / scarcity) if k - 1 in group)
    if reach == reference.rows - 1 < reference.columns:  # too few rows to set these directions apart from any other
        return {}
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
    # With few rows the last eigenvalues are far too small, so each direction counts for the average noise at least.
    noise = variances[k:].sum() / max(reference.columns - k, 1) * (reference.columns - reach) / variances[k - 1]
    chance = np.sqrt(scarcity * max((inside * outside / (inside - outside) ** 2).sum(1).max(), noise))
    return {
        "angle": np.array([principal_angles(kept, own)[:1], [np.degrees(np.arctan(chance))]]),
        "turn": np.array([((kept - own @ (own.T @ kept)) ** 2).sum(1), np.zeros(len(kept))]),
    }
