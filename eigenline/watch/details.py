"""What a finding's sentence names, and the causes that are told where they are sure. None of this raises an alarm."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve

from eigenline.core import Array, quantiles
from eigenline.watch import measures
from eigenline.watch.incidents import Fault, Finding
from eigenline.watch.observation import Observation
from eigenline.watch.tuning import COMMON, FLOOR, LEAST_ROWS, SETTLED, STRETCH, SURE, TOGETHER, UNIT

_OF_THE_VALUES = {"level", "negatives", "spread", "jump", "digits", "worst key", "own key"}


def _position(night: Observation, finding: Finding) -> int:
    return night.batch.names.index(finding.columns[0])


def _commonest_first(night: Observation, values: Array, shares: Array) -> tuple[str, ...]:
    return tuple(text for _, text in sorted(zip(-shares, map(night.text, values.tolist()), strict=True)))


def none(night: Observation, finding: Finding) -> Finding:
    """Return the finding as it is."""
    return finding


def new_values(night: Observation, finding: Finding) -> Finding:
    """Return the finding with the values that are new."""
    values = night.batch.values
    new = (values.columns == _position(night, finding)) & (night.among_seen < 0)
    return evolve(finding, names=_commonest_first(night, values.values[new], values.shares[new]))


def gone_values(night: Observation, finding: Finding) -> Finding:
    """Return the finding with the regular values that are absent."""
    seen = night.usual.seen
    gone = (seen.columns == _position(night, finding)) & night.gone
    return evolve(
        finding, names=_commonest_first(night, seen.values[gone], seen.shares[gone]), figures=(seen.shares[gone].sum(),)
    )


def heap(night: Observation, finding: Finding) -> Finding:
    """Return the finding with the column's commonest value but 0, and its share."""
    values = night.batch.values
    commonest = np.flatnonzero((values.columns == _position(night, finding)) & (values.values != 0))[:1]
    return evolve(
        finding, names=tuple(map(night.text, values.values[commonest])), figures=(values.shares[commonest].sum(),)
    )


def worst_key(night: Observation, finding: Finding) -> Finding:
    """Return the finding with the key that is furthest from its past, its value, and its usual value."""
    column, (usual, distances) = _position(night, finding), night.by_key
    row = int(np.nan_to_num(distances[:, column]).argmax())
    name = night.text(night.batch.cells[row, night.usual.key or 0])
    return evolve(finding, names=(name,), figures=(night.batch.cells[row, column], usual[row, column]))


def partners(night: Observation, finding: Finding) -> Finding:
    """Return the finding with the one or two columns that do most to predict its own."""
    column, index = _position(night, finding), night.limits.index
    weights = np.abs(index.times(np.eye(1, len(night.batch.names), column))[0]) / index.diagonal[column]
    weights[column] = 0
    best = [at for at in np.argsort(-weights, kind="stable")[:2] if weights[at] > max(weights.max() / 2, FLOOR)]
    return evolve(finding, names=tuple(night.batch.names[at] for at in best))


def creep(night: Observation, finding: Finding) -> Finding:
    """Return the finding with the column that has crept furthest, its level now, and its level then."""
    moved = np.nan_to_num(measures.moved_from_anchors(night))
    name = night.batch.names[column := int(np.abs(moved).argmax())]
    now = quantiles.median(night.usual["level"][-SETTLED:])[column]
    then = night.usual.memory.anchors.get(name, np.nan)
    return evolve(finding, columns=(name,), sigmas=float(moved[column]), figures=(now, then))


def odd_rows(night: Observation, finding: Finding) -> Finding:
    """Return the finding with the columns most to blame for the gravest rows; with none if no row is flagged."""
    assert night.flags
    severity, blamed = night.flags.severity, night.flags.blamed
    grave = (blamed >= 0) & (severity > severity.max() * SURE)
    weights = np.bincount(blamed[grave] // 2, severity[grave], len(night.batch.names))
    named = [at for at in np.argsort(-weights, kind="stable")[:TOGETHER] if weights[at] > weights.max() / 2]
    return evolve(finding, columns=tuple(night.batch.names[at] for at in named))


def with_causes(night: Observation, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings, with a swap, a change of unit or one segment named where that explains a column's change."""
    suspects = {_position(night, finding) for finding in findings if finding.key[0] in _OF_THE_VALUES}
    if not suspects:
        return list(findings)
    now = np.array([night.batch.statistics[name] for name in ("low", "level", "high")])
    usual = np.array([quantiles.median(night.usual[name]) for name in ("low", "level", "high")])
    told = []
    for finding in findings:
        if finding.key[0] not in _OF_THE_VALUES or night.has_few_rows:
            told.append(finding)
            continue
        column = _position(night, finding)
        tonight, its_usual = now[:, [column]], usual[:, [column]]
        tolerance = SURE * np.abs(tonight - its_usual).max()
        exchanged = np.maximum(np.abs(tonight - usual).max(0), np.abs(now - its_usual).max(0))
        other = int(np.nan_to_num(exchanged, nan=np.inf).argmin())
        factor = float(quantiles.ratio(np.abs(tonight).sum(0), np.abs(its_usual).sum(0))[0])
        width, usual_width = np.ptp(tonight) / (factor or np.nan), np.ptp(its_usual)
        is_rescaled = (
            factor > 0 and max(factor, 1 / factor) > UNIT and usual_width / STRETCH < width < usual_width * STRETCH
        )
        if exchanged[other] < tolerance and other in suspects and finding.key[0] == "level":
            finding = evolve(finding, kind="swapped", fault=Fault.COLUMN, names=(night.batch.names[other],))
        elif is_rescaled and np.abs(tonight / factor - its_usual).max() < usual_width / STRETCH:
            finding = evolve(finding, kind="unit", fault=Fault.COLUMN, names=(), figures=(factor,))
        elif finding.kind in ("level", "spread"):
            finding = _in_one_segment(night, finding, column)
        told.append(finding)
    return told


def _in_one_segment(night: Observation, finding: Finding, column: int) -> Finding:
    """Return the finding, naming a level if the values beyond the column's usual range are nearly all of it."""
    cells, pooled, values = night.batch.cells, night.usual.pooled, night.batch.values
    low, high = np.fmin.reduce(night.usual["low"])[column], np.fmax.reduce(night.usual["high"])[column]
    odd = (cells[:, column] < low) | (cells[:, column] > high)
    best = 1 - SURE
    for at in np.flatnonzero(night.has_levels[values.columns] & (values.shares >= COMMON) & (values.shares <= 1 / 2)):
        segment, value = int(values.columns[at]), values.values[at]
        inside, before = cells[:, segment] == value, pooled[pooled[:, segment] == value][:, [column]]
        overlap = 2 * (inside & odd).sum() / (inside.sum() + odd.sum())
        if overlap > best and len(before) >= LEAST_ROWS and segment != column:
            figures = (quantiles.median(cells[inside][:, [column]])[0], quantiles.median(before)[0])
            name = f"{night.batch.names[segment]} {night.text(value)}"
            best, finding = overlap, evolve(finding, kind="segment", names=(name,), figures=figures)
    return finding
