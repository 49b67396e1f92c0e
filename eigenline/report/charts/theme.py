"""What the charts share. The colours are Okabe and Ito's and Tol's, which suit colour-blind readers."""

from typing import Any

Spec = dict[str, Any]
BLUE, ORANGE, GREY, INK = "#0072B2", "#D55E00", "#9AA3AB", "#1F2A33"
PALETTE = [BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", ORANGE, "#332288", "#999933", "#000000", "#888888"]
SHAPES = [
    "circle",
    "square",
    "triangle-up",
    "diamond",
    "cross",
    "triangle-down",
    "triangle-right",
    "circle",
    "triangle-left",
    "square",
]
CONFIG = {
    "font": "sans-serif",
    "view": {"stroke": None},
    "axis": {
        "gridColor": "#EDF0F2",
        "domainColor": GREY,
        "tickColor": GREY,
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleLimit": 280,
        "labelLimit": 170,
    },
    "legend": {
        "orient": "top",
        "labelFontSize": 11,
        "titleFontWeight": "normal",
        "labelLimit": 95,
        "titleLimit": 280,
        "columns": 3,
        "gradientLength": 160,
    },
}


def field(name: str, title: str | None = None, kind: str = "quantitative", /, **more: Any) -> Spec:
    """Return a Vega-Lite encoding of the data field ``name``."""
    return {"field": name, "type": kind, "title": title, **more}


def tips(**titles: str) -> list[Spec]:
    """Return the tooltip encodings for fields given as ``name="title"``."""
    return [field(name, title, "nominal") for name, title in titles.items()]


def component_axis(reach: int, title: str | None = "component") -> Spec:
    """Return the encoding of an axis for components 1 to ``reach``, with whole-number ticks."""
    ticks = list(range(1, reach + 1)) if reach <= 12 else [1, *range(step := 5 * -(-reach // 40), reach + 1, step)]
    return field(
        "n",
        title,
        scale={"domain": [0.5, reach + 0.5], "nice": False, "zero": False},
        axis={"values": ticks, "format": "d", "grid": False},
    )


def kept_colour(*legend: str) -> Spec:
    """Return the colour encoding of the field `kept`: blue for the first legend entry, and grey for the second."""
    return field("kept", None, "nominal", scale={"domain": list(legend), "range": [BLUE, GREY]})
