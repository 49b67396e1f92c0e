"""Whether what an incident found is still so tonight."""

from collections.abc import Collection

import numpy as np

from eigenline.core.watch.broken import most_shared
from eigenline.core.watch.comparison import Comparison
from eigenline.core.watch.findings import Finding, Kind

_STATISTIC = {
    Kind.EMPTY: "gaps",
    Kind.STUCK: "run",
    Kind.UNIT: "size",
    Kind.UNSEEN: "unseen",
    Kind.LEVEL: "level",
    Kind.SPREAD: "deviation",
}
_RATIOS = (Kind.SHORT, Kind.LONG, Kind.UNIT)


def lasts(finding: Finding, compared: Comparison, muted: Collection[str]) -> bool:
    """It lasts while tonight is nearer to what was found than to what was usual then, or cannot be measured."""
    if finding.kind == Kind.EPISODE or set(finding.columns) & set(muted):
        return False
    figures = np.array([_tonight(finding, compared), finding.observed, finding.usual])
    now, found, usual = np.log(figures + 1e-300) if finding.kind in _RATIOS else figures
    return not abs(now - found) >= abs(now - usual)


def is_undone(finding: Finding, compared: Comparison) -> bool:
    """Whether a level or a spread is back where it was before it changed."""
    if finding.kind not in (Kind.LEVEL, Kind.SPREAD):
        return False
    return abs(_tonight(finding, compared) - finding.usual) < abs(finding.observed - finding.usual) / 3


def _tonight(finding: Finding, compared: Comparison) -> float:
    tonight, baseline = compared.tonight, compared.baseline
    at = [baseline.positions[name] for name in finding.columns]
    match finding.kind:
        case Kind.STALE:
            return most_shared(tonight, baseline)
        case Kind.REPEATED:
            return tonight.repeated
        case Kind.SHORT | Kind.LONG:
            return tonight.rows
        case Kind.SWAPPED:
            return tonight["level"][at[0]] - tonight["level"][at[1]]
        case Kind.MISJOINED:
            return compared.fit["follows"][at[0]]
        case Kind.LOOSENED:
            return compared.fit["error"][at[0]] * baseline.relations.scale[at[0]]
        case Kind.RELATION:
            return finding.usual + compared.offsets[at[0]]
    return tonight[_STATISTIC[finding.kind]][at[0]]
