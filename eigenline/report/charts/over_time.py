"""The charts of the scores over time."""

import numpy as np
import pandas as pd

from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.score.naming import Naming
from eigenline.prepare.times import time_column, timeline_of
from eigenline.report.charts.theme import GREY, PALETTE, Spec, field, tips
from eigenline.report.pages.facts import rounded

_CHARTED, _LEAST_TIMES, _MOST_POINTS = 3, 5, 400
_DAY = 86_400  # seconds


def scores_over_time(analysis: Analysis) -> dict[str, Spec]:
    """Return a chart for each of the first kept components, by key. There is none unless the rows have several times.

    Rows that are close in time share a point, which shows their mean, and their range as a band.
    """
    model, columns, sample = analysis.model, analysis.checked.columns, analysis.checked.stats.sample
    timeline = timeline_of(sample, columns)
    if timeline is None or len(distinct := np.unique(timeline.times)) < _LEAST_TIMES:
        return {}
    scores = model.kept_scores(model.preparation.features(sample))[:, :_CHARTED]
    stretch = distinct.searchsorted(timeline.times) * min(_MOST_POINTS, len(distinct)) // len(distinct)
    starts = pd.Series(timeline.times).groupby(stretch).min()
    dated = Naming(analysis.checked).dated if "time" in columns.side else timeline.is_dated
    across = field("x", time_column(columns), scale={"nice": False, "zero": False}, axis={"tickCount": 6})
    across["axis"] |= {"format": "~f"}
    when = "datum.x"
    if dated:
        across |= {"type": "temporal", "scale": {"type": "utc"}, "axis": {"tickCount": 6}}
        when = f"utcFormat(datum.x, '%Y-%m-%d{' %H:%M' if (distinct % _DAY).any() else ''}')"
    charts = {}
    for number, column in enumerate(scores.T):
        figures = pd.Series(column).groupby(stretch).agg(["min", "mean", "max"])
        rows = zip((starts * (1000 if dated else 1)).tolist(), rounded(figures.to_numpy()), strict=True)
        title, colour = model.component(number), PALETTE[number]
        band = {"x": across, "y": field("low", title), "y2": {"field": "high"}}
        line = {
            "x": across,
            "y": field("v", title),
            "tooltip": tips(when="from", v="mean", low="lowest", high="highest"),
        }
        charts[f"over_time_{number}"] = {
            "data": {"values": [{"x": x, "low": low, "v": mean, "high": high} for x, (low, mean, high) in rows]},
            "transform": [{"calculate": when, "as": "when"}],
            "height": 120,
            "layer": [
                {"data": {"values": [{}]}, "mark": {"type": "rule", "color": GREY}, "encoding": {"y": {"datum": 0}}},
                {"mark": {"type": "area", "color": colour, "opacity": 0.25}, "encoding": band},
                {"mark": {"type": "line", "color": colour, "strokeWidth": 1.3}, "encoding": line},
            ],
        }
    return charts
