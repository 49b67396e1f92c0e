"""Tonight against the reference: flagged rows, episodes, drift, and the one sentence that sums them up."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from eigenline.analysis.choice import Choice
from eigenline.analysis.parts import Naming, distinct_names
from eigenline.analysis.scoring import Scored
from eigenline.analysis.validation import Checked
from eigenline.analysis.verdict import about_rows, main_episode, sentence
from eigenline.core import AnyArray, Array, Indices
from eigenline.core.monitoring import alarms, drift
from eigenline.core.monitoring.alarms import Measures
from eigenline.core.monitoring.detector import STATISTICS
from eigenline.core.orientation import match_to_reference
from eigenline.core.sampling import smallest
from eigenline.reading.block import Block
from eigenline.store.model import Model

_MOST_EPISODES, _PLOTTED = 20, 50


@frozen(eq=False)
class Watch:
    verdict: str
    monitoring: dict[str, Any]  # the summary's section on rows
    flagged: pd.DataFrame  # the worst rows, with observed against expected
    worst: Block  # the few worst of those, whole
    severity: AnyArray  # of every row, in time order
    times: Array | None
    drift: dict[str, Any] | None = None
    measures: Measures | None = None
    matched: Array | None = None  # the batch's own loadings, matched and signed to the reference

    @property
    def status(self) -> str:
        return "alarm" if self.drift and self.drift["changed"] else "ok"


def watch_rows(checked: Checked, model: Model, scored: Scored) -> Watch:
    """The rows alone, which is all there is to say of the table that the model was fitted to."""
    naming, monitor = Naming(checked), model.monitor
    severity, times = np.concatenate(scored.severity), np.concatenate(scored.times) if scored.times else None
    codes = np.full(len(severity), -1, np.int32)
    codes[severity > 1] = np.concatenate(scored.blamed)
    if times is not None and (np.diff(times) < 0).any():
        order = np.argsort(times, kind="stable")
        severity, times, codes = severity[order], times[order], codes[order]
    flagged = int((codes >= 0).sum())
    tally = np.bincount(codes[codes >= 0])
    monitoring = {
        "flagged": flagged,
        "expected": monitor.rate * len(severity),
        "false_alarm_rate": monitor.rate,
        "limits": dict(zip(STATISTICS, monitor.limits, strict=True)),
        "limits_from": monitor.method,
        "flags_on": ["T2", STATISTICS[monitor.watched]] if monitor.detector.has_residual_space else ["T2"],
        "set_aside": monitor.set_aside,
        "blamed": {
            _blame(model, code): int(tally[code]) for code in np.argsort(-tally, kind="stable")[:12] if tally[code]
        },
        **_episodes(model, severity, codes, times, naming.dated),
    }
    worst, verdict = scored.lists["worst"], about_rows(monitoring, len(severity), unusual=False)
    details, few = _blame_table(model, worst.rows(), naming), worst.rows().take(smallest(worst.keys[0], _PLOTTED))
    return Watch(verdict, monitoring, details, few, severity, times)


def watch_drift(rows: Watch, checked: Checked, model: Model, own: Choice, history: Sequence[Measures] | None) -> Watch:
    """``history`` is the data set's normal nights, or None for a model that is applied by itself."""
    measures = drift.measure(model.monitor, checked.features.sample.values, rows.severity)
    changes, columns = alarms.compare(measures, history or [], model.monitor), model.columns

    def named(features: Indices, kind: str = "", without: Sequence[str] = ()) -> dict[str, float]:
        """By input column, so that a lagged copy speaks for its original."""
        found: dict[str, float] = {}
        for feature in features:
            found.setdefault(
                columns.inputs[columns.input_of_feature[feature]], measures[kind][0, feature] if kind else 0
            )
        return {name: size for name, size in found.items() if name not in without}

    stuck = list(named(changes.stuck))
    shifts = named(changes.mean, "mean", stuck)
    scales = {name: float(np.exp(size)) for name, size in named(changes.scale, "scale", stuck).items()}
    structure = list(named(changes.relation if len(changes.relation) else changes.turned, without=stuck))
    constants = _moved_constants(checked, model)
    effective = 1 / (1 / checked.rows + 1 / model.spectrum.rows) / float(np.median(model.monitor.baseline.persistence))
    matched, congruence = match_to_reference(own.evidence.spectrum, model.spectrum, model.k, effective)
    culprits = list(dict.fromkeys([*stuck, *constants, *shifts, *structure, *scales]))
    story = main_episode(rows.monitoring, changes)
    if changes.rows and not culprits:
        culprits = [(story["blamed"] if story else next(iter(rows.monitoring["blamed"]))).rpartition(" ")[0]]
    calibrating = history is not None and len(history) < alarms.CALIBRATION_NIGHTS
    found = {
        "changed": bool(culprits),
        "columns": culprits,
        "mean_shifts": shifts,
        "scale_ratios": scales,
        "stuck": stuck,
        "constants_moved": constants,
        "structure_changed": bool(structure) if "relation" in measures else None,
        "structure_columns": structure,
        "angle": measures["angle"][0, 0] if "angle" in measures else None,
        "congruence": congruence,
        "rows_unusual": changes.rows,
        "flagged_share": rows.monitoring["flagged"] / checked.rows,
        "largest_mean_shift": np.abs(measures["mean"][0]).max(),
        "largest_scale_ratio": np.exp(np.abs(measures["scale"][0]).max()) if "scale" in measures else None,
        "k_changed": own.k != model.k and own.rule == model.k_rule and checked.rows >= drift.LEAST_ROWS,
        "calibrating": calibrating,
        "normal_nights": len(history or []),
    }
    verdict = sentence(found, about_rows(rows.monitoring, checked.rows, changes.rows, story), (own.k, model.k))
    return evolve(rows, verdict=verdict, drift=found, measures=measures, matched=matched)


def _blame(model: Model, code: int) -> str:
    return f"{model.columns.inputs[code // 2]} {'high' if code % 2 else 'low'}"


def _clock_format(times: Array) -> str:
    """As short as these times allow."""
    if not (times % 86400).any():
        return "%Y-%m-%d"
    day = "" if times[0] // 86400 == times[-1] // 86400 else "%Y-%m-%d "
    return day + ("%H:%M:%S" if (times % 60).any() else "%H:%M")


def _episodes(model: Model, severity: AnyArray, codes: AnyArray, times: Array | None, dated: bool) -> dict[str, Any]:
    """Runs of flagged rows: the ``worst``, by its highest severity, and with times the gravest ``episodes``."""
    starts, ends = np.flatnonzero(np.diff(codes >= 0, prepend=False, append=False)).reshape(-1, 2).T
    clock = _clock_format(times) if times is not None and dated else ""

    def when(row: int) -> str:
        if times is None:
            return str(row + 1)
        return datetime.fromtimestamp(times[row], UTC).strftime(clock) if dated else f"{times[row]:.12g}"

    def described(at: int) -> dict[str, Any]:
        run = slice(starts[at], ends[at])
        return {
            "rows": int(ends[at] - starts[at]),
            "from": when(starts[at]),
            "to": when(ends[at] - 1),
            "blamed": _blame(model, int(np.bincount(codes[run], np.log(severity[run])).argmax())),
            "severity": float(severity[run].max()),
        }

    worst = described(int(np.searchsorted(ends, severity.argmax(), "right"))) if len(starts) else None
    if times is None:
        return {"worst": worst, "episodes": []}
    gravity = np.append(0, np.cumsum(np.log(np.maximum(severity, 1)) + 0.1))
    gravest = np.argsort(gravity[starts] - gravity[ends], kind="stable")[:_MOST_EPISODES]
    return {"worst": worst, "episodes": [described(at) for at in gravest]}


def _blame_table(model: Model, block: Block, naming: Naming) -> pd.DataFrame:
    verdicts = model.monitor.judge(block.values)
    rows, slots = np.nonzero(verdicts.blamed >= 0)
    at, columns = np.flatnonzero(verdicts.flagged)[rows], verdicts.blamed[rows, slots]
    ours = {
        "severity": verdicts.severity[at],
        "column": pd.array(np.array(model.columns.features)[columns], "str"),
        "observed": block.values[at, columns],
        "expected": verdicts.expected[rows, slots],
    }
    lead = naming.table(block.take(at), [], np.empty((len(at), 0)), {}).to_pandas()
    lead.columns = distinct_names(ours, lead.columns)
    return lead.assign(**ours).sort_values("severity", ascending=False, kind="stable")


def _moved_constants(checked: Checked, model: Model) -> list[str]:
    digest, inputs = checked.observed.digest, model.columns.inputs
    return [
        name
        for index, name in enumerate(inputs)
        if (value := model.columns.constants.get(name)) is not None
        and digest.observed[index]
        and abs(digest.mean.value[index] - value) + np.sqrt(digest.variance[index]) > 1e-6 * abs(value)
    ]
