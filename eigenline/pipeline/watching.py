"""The flagged rows of a table: how many, in which episodes, and the columns to blame."""

from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from eigenline.core import AnyArray, Array
from eigenline.core.monitoring.alarms import Measures
from eigenline.core.monitoring.detector import STATISTICS
from eigenline.core.sampling import smallest
from eigenline.model.model import Model
from eigenline.pipeline import known_outliers
from eigenline.pipeline.parts import Naming, distinct_names
from eigenline.pipeline.scoring import Scored
from eigenline.pipeline.validation import Checked
from eigenline.report.verdict import about_rows
from eigenline.sources.block import Block

_MOST_EPISODES, _PLOTTED = 20, 50


@frozen(eq=False)
class Watch:
    verdict: str
    monitoring: dict[str, Any]  # the summary's section on rows
    flagged: pd.DataFrame  # the worst rows, with observed against expected
    worst: Block  # the few worst of those, whole
    severity: AnyArray  # of every row, in time order
    news: AnyArray  # the same, with 0 for the reference's known outliers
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
    worst, news = scored.lists["worst"].rows(), severity.copy()
    at = naming.rows(worst)
    news[at[known_outliers.among(worst, severity[at], model.known_outliers)]] = 0
    few = worst.take(smallest(-severity[at], _PLOTTED))
    if times is not None and (np.diff(times) < 0).any():
        order = np.argsort(times, kind="stable")
        severity, news, times, codes = severity[order], news[order], times[order], codes[order]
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
        **_episodes(model, news, codes, times, naming.dated),
    }
    if times is None and monitoring["worst"]:
        names = dict(zip(at.tolist(), naming.ids(worst).to_pylist(), strict=True))
        monitoring["worst"]["id"] = str(names.get(int(news.argmax())) or "")
    verdict = about_rows(monitoring, len(severity), unusual=False)
    return Watch(verdict, monitoring, _blame_table(model, worst, naming), few, severity, news, times)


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
    starts, ends = np.flatnonzero(np.diff(severity > 1, prepend=False, append=False)).reshape(-1, 2).T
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
