"""The column behind an alarm or an open incident, in its own units: tonight, and over the last weeks."""

from typing import Any

import numpy as np
import pandas as pd

from eigenline.core import Array
from eigenline.pipeline.monitor.nights import WatchedNight
from eigenline.report.charts.theme import BLUE, GREY, ORANGE, Spec, field, tips
from eigenline.report.pages.sparklines import LOGARITHMIC_FROM
from eigenline.watch.batch import DAY
from eigenline.watch.incidents import Finding
from eigenline.watch.metrics import METRICS
from eigenline.watch.tuning import RECENT
from eigenline.words import shortened

_MOST_COLUMNS, _MOST_POINTS = 6, 600
_HOUR = 3600
_BAND = {"color": GREY, "opacity": 0.3}


def of_night(night: WatchedNight) -> tuple[list[dict[str, Any]], dict[str, Spec]]:
    """Return a record for each column behind an alarm, with its name and its charts' keys; and the charts by key."""
    if not night.earlier_nights:
        return [], {}
    findings = [
        *night.verdict.findings,
        *(incident.finding for incident in night.verdict.incidents if incident.is_open),
    ]
    by_column = {name: finding for finding in reversed(findings) for name in finding.columns}
    names = dict.fromkeys(name for finding in findings for name in finding.columns if name in night.batch.names)
    shown, specs = [], dict[str, Spec]()
    for number, name in enumerate(list(names)[:_MOST_COLUMNS]):
        at, keys = night.batch.names.index(name), {"nights": f"blamed_nights_{number}"}
        is_share = _is_a_share(by_column[name]) or not night.batch.is_measure[at]
        specs[keys["nights"]] = _metric(night, by_column[name]) if is_share else _levels(night, name)
        if night.batch.is_measure[at]:
            keys["tonight"] = f"blamed_tonight_{number}"
            specs[keys["tonight"]] = _tonight(night, at)
        title = f"{name}'s distance from recent rows" if name in night.batch.vectors and not is_share else name
        shown.append({"name": title, "ranges": not is_share, **keys})
    if any(not finding.columns for finding in findings):
        rows = np.array([past.rows for past in night.verdict.memory.nights], float)
        specs["blamed_rows"] = _by_night(night, "", "rows", rows, rows, rows, ",d")
    return shown, specs


def _is_a_share(finding: Finding) -> bool:
    return bool(finding.key[1]) and METRICS[finding.key[0]].scale.is_a_share


def _records(**columns: Any) -> list[dict[str, Any]]:
    frame = pd.DataFrame(columns)
    return [
        {str(key): None if pd.isna(value) else value for key, value in row.items()} for row in frame.to_dict("records")
    ]


def _axis(levels: Array, *drawn: Array) -> Spec:
    """Return a scale and its axis: logarithmic where the lower levels would otherwise lie flat on 0."""
    sizes = np.abs(levels[np.isfinite(levels) & (levels != 0)])
    if not len(sizes) or sizes.max() < LOGARITHMIC_FROM * sizes.min():
        return {"scale": {"zero": False}}
    values = np.concatenate([levels, *map(np.ravel, drawn)])
    if not (values <= 0).any():
        return {"scale": {"type": "log"}, "axis": {"format": ",.12~g", "tickCount": 5}}
    powers = 10.0 ** np.arange(np.floor(np.log10(sizes.min())), np.log10(np.nanmax(np.abs(values))) + 1)
    axis = {"format": ",.12~g", "values": [*-powers[::-1], 0, *powers]}
    return {"scale": {"type": "symlog", "constant": powers[0]}, "axis": axis}


def _tonight(night: WatchedNight, at: int) -> Spec:
    """Return a chart of tonight's values over the band that held nine in ten of the usual ones, by hour if timed."""
    batch, usual_rows = night.batch, night.examined.night.usual
    values, clock = batch.cells[:, at], batch.clock
    across = np.arange(1.0, len(values) + 1) if batch.times is None else batch.times * (1000 if batch.dated else 1)
    # Of each stretch its lowest and its highest row, so that no spike is lost.
    stretches = pd.Series(values).dropna().groupby(lambda row: row * (_MOST_POINTS // 2) // len(values))
    kept = np.union1d(stretches.idxmin(), stretches.idxmax()).astype(np.intp)
    past, by_hour = pd.Series(usual_rows.pooled[:, at]), clock is not None and 0 < np.ptp(clock) <= 2 * DAY
    edges, band = np.array([across[0], across[-1]]), np.tile(past.quantile([0.05, 0.95]).to_numpy(), (2, 1))
    if clock is not None and by_hour:
        hours = np.arange(clock[0] // _HOUR, clock[-1] // _HOUR + 2)
        past_clock = np.concatenate([[], *(sample.clock for sample, _ in usual_rows.samples)])
        usual = past.groupby(past_clock % DAY // _HOUR).quantile(np.array([0.05, 0.95])).unstack()
        edges, band = (
            hours * _HOUR * 1000,
            usual.reindex(hours % 24).to_numpy() if len(usual) else np.zeros((len(hours), 2)) * np.nan,
        )
    x = field("x", "row" if batch.times is None else "time", scale={"nice": False, "zero": False})
    if batch.dated:
        x |= {
            "type": "temporal",
            "scale": {"type": "utc"},
            "axis": {"format": "%H:%M" if by_hour else "%Y-%m-%d", "tickCount": 5},
        }
    y = field("y", batch.names[at], **_axis(np.array([past.median(), pd.Series(values).median()]), band, values))
    return {
        "height": 200,
        "layer": [
            {
                "data": {"values": _records(x=edges, y=band[:, 0], top=band[:, 1])},
                "mark": {"type": "area", "interpolate": "step-after", **_BAND},
                "encoding": {"x": x, "y": y, "y2": {"field": "top"}},
            },
            {
                "data": {"values": _records(x=across[kept], y=values[kept])},
                "mark": {"type": "circle", "color": ORANGE, "size": 14, "opacity": 0.9},
                "encoding": {"x": x, "y": y, "tooltip": tips(y="value")},
            },
        ],
    }


def _levels(night: WatchedNight, name: str) -> Spec:
    level, low, high = (
        night.verdict.memory.statistics([name])[statistic][:, 0] for statistic in ("level", "low", "high")
    )
    return _by_night(night, name, name, level, low, high, "")


def _metric(night: WatchedNight, finding: Finding) -> Spec:
    values, (metric, column, level) = night.verdict.memory.history(finding.key)[:, 0], finding.key
    return _by_night(night, column, f"{column}: {metric} {level}".strip(), values, values, values, "%")


def _by_night(
    night: WatchedNight, column: str, title: str, middle: Array, low: Array, high: Array, numbers: str
) -> Spec:
    """Return a chart with a mark for each recent night, orange where an incident of that column is open."""
    memory = night.verdict.memory
    of_column = (
        incident
        for incident in night.verdict.incidents
        if incident.is_open and column in (incident.finding.columns or [""])
    )
    marked = {period for incident in of_column for period in incident.periods}
    names = shortened([past.arrival.date or past.arrival.name for past in memory.nights], 12)
    odd = memory.during({night.examined.night.arrival.period, *marked})
    ticks = names[-RECENT:][:: -(min(len(names), RECENT) // 4 + 1)]
    x = field("night", None, "ordinal", sort=None, axis={"values": ticks, "labelAngle": 0, "labelLimit": 90})
    y = field("y", title, **_axis(middle[-RECENT:], low[-RECENT:], high[-RECENT:]))
    if numbers:
        y = field("y", title, scale={"zero": True}, axis={"format": numbers})
    colour = {"condition": {"test": "datum.odd", "value": ORANGE}, "value": BLUE}
    return {
        "height": 200,
        "data": {"values": _records(night=names, y=middle, low=low, high=high, odd=odd)[-RECENT:]},
        "encoding": {"x": x, "color": colour, "tooltip": tips(night="night", y="value")},
        "layer": [
            {
                "mark": {"type": "rule", "strokeWidth": 3, "opacity": 0.35},
                "encoding": {"y": y | {"field": "low"}, "y2": {"field": "high"}},
            },
            {"mark": {"type": "circle", "size": 45, "opacity": 1}, "encoding": {"y": y}},
        ],
    }
