"""Tonight against the reference: which columns moved, and whether the structure did."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve

from eigenline.core import Indices
from eigenline.core.monitoring import alarms, drift
from eigenline.core.monitoring.limits import BURST_ROWS
from eigenline.core.orientation import match_to_reference
from eigenline.model.model import Model
from eigenline.model.reference import Reference
from eigenline.pipeline import known_outliers
from eigenline.pipeline.choice import Choice
from eigenline.pipeline.validation import Checked
from eigenline.pipeline.watching import Episode, Monitoring

_LARGE_GAP = 0.2  # of a column
_BEYOND_CHANCE = 4  # times the limit


def watch_drift(rows: Monitoring, checked: Checked, reference: Reference, own: Choice) -> Monitoring:
    model, history, sample = reference.model, reference.history, checked.stats.in_canonical_order().sample
    sample = evolve(sample, values=model.preparation.encoding.encode(sample))
    measures = drift.measure(model.monitor, known_outliers.other_rows(model, sample), rows.news)
    changes, columns = alarms.compare(measures, history or [], model.monitor), model.columns

    def named(features: Indices, kind: str = "", without: Sequence[str] = ()) -> dict[str, float]:
        """By input column, so that a lagged copy speaks for its original."""
        found: dict[str, float] = {}
        for feature in features:
            found.setdefault(columns.origins[feature].column, measures[kind][0, feature] if kind else 0)
        return {name: size for name, size in found.items() if name not in without}

    stuck_shares = named(changes.stuck, "stuck")
    stuck = list(stuck_shares)
    shifts = named(changes.mean, "mean", stuck)
    scales = {name: float(np.exp(size)) for name, size in named(changes.scale, "scale", stuck).items()}
    structure = list(named(changes.relation if len(changes.relation) else changes.turned, without=stuck))
    constants = _moved_constants(checked, model)
    effective = 1 / (1 / checked.rows + 1 / model.spectrum.rows) / float(np.median(model.monitor.baseline.persistence))
    matched, congruence = match_to_reference(own.evidence.spectrum, model.spectrum, model.k, effective)
    culprits = list(dict.fromkeys([*stuck, *constants, *shifts, *structure, *scales]))
    stories = _main_episodes(rows, changes)
    if changes.rows and not culprits:
        blames = [story.blame for story in stories] or [rows.blamed.most_common(1)[0][0]]
        culprits = list(dict.fromkeys(blame.column for blame in blames))
    calibrating = history is not None and len(history) < alarms.CALIBRATION_NIGHTS
    found = {
        "changed": bool(culprits),
        "columns": culprits,
        "mean_shifts": shifts,
        "scale_ratios": scales,
        "stuck": stuck,
        "stuck_share": max(stuck_shares.values(), default=None),
        "gaps": _large_gaps(checked),
        "constants_moved": constants,
        "structure_changed": bool(structure) if "relation" in measures else None,
        "structure_columns": structure,
        "angle": measures["angle"][0, 0] if "angle" in measures else None,
        "congruence": congruence,
        "rows_unusual": changes.rows,
        "flagged_share": rows.blamed.total() / checked.rows,
        "largest_mean_shift": np.abs(measures["mean"][0]).max(),
        "largest_scale_ratio": np.exp(np.abs(measures["scale"][0]).max()) if "scale" in measures else None,
        "k_changed": own.k != model.k and own.rule == model.k_rule and checked.rows >= drift.LEAST_ROWS,
        "calibrating": calibrating,
        "normal_nights": len(history or []),
    }
    return evolve(rows, drift=found, stories=stories, measures=measures, matched=matched)


def _main_episodes(rows: Monitoring, changes: alarms.Changes) -> list[Episode]:
    """The run of rows behind the alarm, unless it is one of many in a night full of flags, and a second fault's."""
    gravest, worst = rows.episodes[:3], [rows.worst_episode] if changes.too_far and rows.worst_episode else []
    large = [each for each in gravest[:1] if each.rows >= rows.blamed.total() / 5]
    if not (first := large if changes.too_many else worst):
        return []
    bursts = [each for each in gravest if each.rows >= BURST_ROWS and each.severity > _BEYOND_CHANCE]
    return first + [each for each in worst + bursts if each.blame != first[0].blame][:1]


def _large_gaps(checked: Checked) -> dict[str, float]:
    shares = {name: cells / checked.rows for name, cells in checked.filled.items() if cells >= drift.LEAST_ROWS}
    return {name: shares[name] for name in sorted(shares, key=lambda name: -shares[name]) if shares[name] >= _LARGE_GAP}


def _moved_constants(checked: Checked, model: Model) -> list[str]:
    digest, inputs = checked.stats.digest, model.columns.inputs
    return [
        name
        for index, name in enumerate(inputs)
        if (value := model.columns.constants.get(name)) is not None
        and digest.observed[index]
        and abs(digest.mean.value[index] - value) + np.sqrt(digest.variance[index]) > 1e-6 * abs(value)
    ]
