"""The charts of flagged rows and of past nights."""

from typing import Any

from eigenline.report.charts.theme import (
    BLUE,
    GREY,
    ORANGE,
    Spec,
    field,
    tips,
)
from eigenline.report.pages.facts import Records


def monitoring(control: dict[str, Any], blamed: dict[str, int], nights: Records) -> dict[str, Spec]:
    """Return the charts of each row's severity, the blamed columns and the trends over nights, by key."""
    x = field("x", control["title"], scale={"nice": False, "zero": False}, axis={"tickCount": 5, "labelSeparation": 8})
    if control["dated"]:
        x |= {"type": "temporal", "scale": {"type": "utc"}}
        one_day = control["rows"][-1]["x"] - control["rows"][0]["x"] < 86_400_000
        x["axis"]["format"] = "%H:%M" if one_day else "%Y-%m-%d"
    y = field("y", "multiple of the limit", scale={"type": "log"}, axis={"format": "~g", "tickCount": 5})
    when = {"calculate": "utcFormat(datum.x, '%Y-%m-%d %H:%M:%S')" if control["dated"] else "datum.x", "as": "at"}
    flagged = {
        "color": {"condition": {"test": "datum.flagged", "value": ORANGE}, "value": BLUE},
        "size": {"condition": {"test": "datum.flagged", "value": 34}, "value": 12},
    }
    charts: dict[str, Spec] = {
        "control": {
            "height": 200,
            "layer": [
                {
                    "data": {"values": control["rows"]},
                    "transform": [when],
                    "mark": "circle",
                    "encoding": {"x": x, "y": y, "tooltip": tips(at="at", y="severity")} | flagged,
                },
                {"data": {"values": [{"y": 1}]}, "mark": {"type": "rule", "color": ORANGE}, "encoding": {"y": y}},
            ],
        }
    }
    if blamed:
        charts["blame"] = {
            "data": {"values": [{"column": column, "rows": rows} for column, rows in blamed.items()]},
            "height": 20 * len(blamed),
            "mark": {"type": "bar", "color": ORANGE},
            "encoding": {
                "x": field(
                    "rows",
                    "flagged rows",
                    axis={"tickMinStep": 1, "tickCount": min(max(blamed.values()), 5), "format": ",d"},
                ),
                "y": field("column", None, "nominal", sort=None, axis={"labelLimit": 150}),
                "tooltip": tips(column="column", rows="rows"),
            },
        }
    night = field(
        "number",
        "night",
        scale={"zero": False, "nice": False, "padding": 10},
        axis={"format": "d", "tickMinStep": 1, "tickCount": min(len(nights) - 1, 8)},
    )
    status = field("status", None, "nominal", scale={"domain": ["ok", "alarm"], "range": [BLUE, ORANGE]})
    for name, title in (
        (("flagged", "rows flagged"), ("first_share", "PC1's share of the variance")) if len(nights) > 1 else ()
    ):
        place = {"x": night, "y": field(name, title, axis={"format": ".1%"})}
        marks = {
            "color": status,
            "shape": status | {"scale": {"domain": ["ok", "alarm"], "range": ["circle", "triangle-up"]}},
            "tooltip": tips(batch="batch", verdict="verdict"),
        }
        line = {"mark": {"type": "line", "color": GREY}, "encoding": place}
        charts[f"trend_{name}"] = {
            "data": {"values": nights},
            "height": 160,
            "layer": [
                line,
                {"mark": {"type": "point", "filled": True, "size": 70, "opacity": 1}, "encoding": place | marks},
            ],
        }
    return charts
