"""A batch against the reference. That is all that `apply` has to go by; a night's findings are the watch's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from attrs import evolve

from eigenline.core import Indices
from eigenline.core.monitoring import alarms, drift
from eigenline.core.monitoring.alarms import Measures
from eigenline.core.orientation import match_to_reference
from eigenline.core.watch.findings import STRUCTURAL, Finding, Kind
from eigenline.core.watch.memory import SETTLED
from eigenline.model.model import Model
from eigenline.pipeline import known_outliers
from eigenline.pipeline.choice import Choice
from eigenline.pipeline.flagging import Monitoring
from eigenline.pipeline.nights import WatchedNight
from eigenline.pipeline.validation import Checked

_LARGE_GAP, _SURGE = 0.2, 0.1  # of a column: missing, and with levels that the model lacks


def watch_drift(
    rows: Monitoring, checked: Checked, model: Model, own: Choice, night: WatchedNight | None
) -> Monitoring:
    sample = checked.stats.in_canonical_order().sample
    sample = evolve(sample, values=model.preparation.encoding.encode(sample))
    measures = drift.measure(model.monitor, known_outliers.other_rows(model, sample), rows.rows.news, checked.rows)
    findings = night.by_column if night else list(_against_the_reference(measures, rows, checked, model))
    effective = 1 / (1 / checked.rows + 1 / model.spectrum.rows) / float(np.median(model.monitor.baseline.persistence))
    matched, congruence = match_to_reference(own.evidence.spectrum, model.spectrum, model.k, effective)
    found = _by_kind(findings, "relation" in measures) | {
        "gaps": _large_gaps(checked),
        "angle": measures["angle"][0, 0] if "angle" in measures else None,
        "congruence": congruence,
        "flagged_share": rows.rows.blamed.total() / checked.rows,
        "largest_mean_shift": np.abs(measures["mean"][0]).max(),
        "largest_scale_ratio": np.exp(np.abs(measures["scale"][0]).max()) if "scale" in measures else None,
        "k_changed": own.k != model.k and own.rule == model.k_rule and checked.rows >= drift.LEAST_ROWS,
        "calibrating": bool(night and night.earlier_nights < SETTLED),
        "normal_nights": night.earlier_nights if night else 0,
    }
    return evolve(rows, findings=findings, drift=found, matched=matched)


def _by_kind(findings: Sequence[Finding], structure_measured: bool) -> dict[str, Any]:
    def of(*kinds: Kind) -> dict[str, Finding]:
        return {name: each for each in findings if each.kind in kinds for name in each.columns}

    return {
        "changed": bool(findings),
        "columns": list(of(*Kind)),
        "mean_shifts": {name: each.sigmas for name, each in of(*Kind).items() if each.sigmas},
        "scale_ratios": {name: each.observed / each.usual for name, each in of(Kind.SPREAD, Kind.UNIT).items()},
        "stuck": list(of(Kind.STUCK)),
        "stuck_share": max((each.observed for each in of(Kind.STUCK).values()), default=None),
        "constants_moved": [name for name, each in of(Kind.LEVEL).items() if not each.sigmas],
        "structure_changed": bool(of(*STRUCTURAL)) if structure_measured else None,
        "structure_columns": list(of(*STRUCTURAL)),
        "rows_unusual": bool(of(Kind.EPISODE)),
    }


def _against_the_reference(measures: Measures, rows: Monitoring, checked: Checked, model: Model) -> Iterator[Finding]:
    changes, origins, scaling = alarms.compare(measures, model.monitor), model.columns.origins, model.scaling

    def named(features: Indices, without: Sequence[str] = ()) -> dict[str, int]:
        """By input column, so that a lagged copy speaks for its original."""
        found: dict[str, int] = {}
        for feature in features.tolist():
            found.setdefault(origins[feature].column, feature)
        return {name: feature for name, feature in found.items() if name not in without}

    surges = {name: sum(levels.values()) for name, levels in checked.unseen.items()}
    surges = {name: new for name, new in surges.items() if new >= max(_SURGE * checked.rows, drift.LEAST_ROWS)}
    found = [Finding(Kind.UNSEEN, (name,), new / checked.rows, 0) for name, new in surges.items()]
    found += [
        Finding(Kind.STUCK, (name,), measures["stuck"][0, at], 0)
        for name, at in named(changes.stuck, list(surges)).items()
    ]
    told = [finding.columns[0] for finding in found]
    found += _moved_constants(checked, model)
    shifts = measures["mean"][0]
    usual, now = model.preparation.encoding.in_own_units(
        scaling.mean.value + np.outer([0, 1], shifts * scaling.deviation)
    )
    found += [
        Finding(Kind.LEVEL, (name,), now[at], usual[at], sigmas=shifts[at])
        for name, at in named(changes.mean, told).items()
    ]
    if structure := named(changes.relation if len(changes.relation) else changes.turned, told):
        found.append(Finding(Kind.LOOSENED, tuple(structure), np.nan, np.nan))
    found += [
        Finding(Kind.SPREAD, (name,), np.exp(measures["scale"][0, at]), 1)
        for name, at in named(changes.scale, told).items()
    ]
    yield from found
    if changes.rows and (worst := rows.rows.worst):
        lead = rows.rows.blamed.most_common(1)[0][0] if changes.too_many else worst.blame
        yield Finding(Kind.EPISODE, (lead.column,), worst.severity, 1)


def _large_gaps(checked: Checked) -> dict[str, float]:
    shares = {name: cells / checked.rows for name, cells in checked.filled.items() if cells >= drift.LEAST_ROWS}
    return {name: shares[name] for name in sorted(shares, key=lambda name: -shares[name]) if shares[name] >= _LARGE_GAP}


def _moved_constants(checked: Checked, model: Model) -> list[Finding]:
    digest, inputs = checked.stats.digest, model.columns.inputs
    return [
        Finding(Kind.LEVEL, (name,), digest.mean.value[index], value)
        for index, name in enumerate(inputs)
        if (value := model.columns.constants.get(name)) is not None
        and digest.observed[index]
        and abs(digest.mean.value[index] - value) + np.sqrt(digest.variance[index]) > 1e-6 * abs(value)
    ]
