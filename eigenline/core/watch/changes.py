"""Checks for a change that may well be real: a level, a spread, a relation between columns, new categories."""

from collections.abc import Iterator

import numpy as np

from eigenline.core import Array, robust
from eigenline.core.watch.comparison import Comparison
from eigenline.core.watch.findings import Finding, Kind

_LIMITS = {Kind.LEVEL: 5.0, Kind.SPREAD: 8.0, Kind.RELATION: 5.0, Kind.LOOSENED: 9.0}  # in the nights' own spread
_OWN_NIGHTS, _OWN_MARGIN = 7, 1.3
_UNSEEN = 0.05  # of the rows, over the usual share


def novelties(compared: Comparison) -> dict[Kind, Array]:
    measured = np.array([compared.level, compared.spread, compared.relation, compared.looseness])
    coarse = compared.baseline.coarse & compared.baseline.lively
    measured[1:, coarse] /= 2  # one step of such a column is much of its spread
    measured[0, ~compared.baseline.lively & ~compared.baseline.indicator] /= 2
    return dict(zip(_LIMITS, measured, strict=True))


def changed(compared: Comparison, leeway: float) -> Iterator[Finding]:
    """A change must be ``leeway`` times past the limit, and past what this stream's columns do on many a night."""
    baseline, tonight = compared.baseline, compared.tonight
    found = np.array(list(novelties(compared).values()))
    past = np.column_stack([baseline.fit(f"most {kind}") for kind in _LIMITS])
    own = np.where(robust.known(past) >= _OWN_NIGHTS, _OWN_MARGIN * robust.quantile(past, 0.85), 0)
    limits = np.array(list(_LIMITS.values()))
    level, spread, relation, loosened = found / (leeway * np.clip(own, limits, 2 * limits))[:, None]
    names, relations = baseline.columns, baseline.relations

    for at in np.flatnonzero(level > 1).tolist():
        now, usual = tonight["level"][at], baseline.level[at]
        sigmas = (now - usual) / baseline.deviation[at] if baseline.lively[at] or baseline.indicator[at] else 0
        left = tuple(names[each] for each in relations.partners(at) if level[each] <= 1) if relation[at] > 1 else ()
        yield Finding(Kind.LEVEL, (names[at],), now, usual, max(level[at], relation[at]), left, sigmas)
    usual_deviation = robust.median(baseline["deviation"])
    for at in np.flatnonzero((spread > 1) & (level <= 1)).tolist():
        yield Finding(Kind.SPREAD, (names[at],), tonight["deviation"][at], usual_deviation[at], spread[at])

    # One column out of place puts its partners' predictions out too, so only the likeliest culprit is named.
    at = int((relation * (1 + level)).argmax()) if (relation > 1).any() else 0
    if relation.max() > 1 and level[at] <= 1:
        off = compared.offsets[at]
        partners, now = tuple(names[each] for each in relations.partners(at)), tonight["level"][at]
        sigmas = off / baseline.deviation[at]
        yield Finding(Kind.RELATION, (names[at],), now, now - off, relation.max(), partners, sigmas)
    at = int(loosened.argmax())
    if loosened[at] > 1 and max(level.max(), spread.max(), relation.max()) <= 1:
        usual = robust.median(baseline.fit("error", by_column=True)[:, at]) * relations.scale[at]
        partners = tuple(names[each] for each in relations.partners(at))
        now = compared.fit["error"][at] * relations.scale[at]
        yield Finding(Kind.LOOSENED, (names[at],), now, float(usual), loosened[at], partners)


def new_categories(compared: Comparison) -> Iterator[Finding]:
    baseline, now = compared.baseline, compared.tonight["unseen"]
    usual = np.nan_to_num(robust.quantile(baseline["unseen"], 0.9))
    usual = np.fmax(usual, baseline["unseen"][-1])
    limit = 1.5 * usual + np.maximum(_UNSEEN, 4 * np.sqrt((usual + 1 / compared.tonight.rows) / compared.tonight.rows))
    for at in np.flatnonzero((now > limit) & ~compared.ignored).tolist():
        yield Finding(Kind.UNSEEN, (baseline.columns[at],), now[at], usual[at], now[at] / limit[at])
