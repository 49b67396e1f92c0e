"""The charts of particular kinds of column: the points of a spectrum, and the levels of categories."""

from typing import Any

from eigenline.report.charts.theme import BLUE, GREY, ORANGE, PALETTE, Spec, field, tips


def lines(curves: dict[str, Any]) -> Spec:
    """Return the chart of the loadings against wavelength or along ordered columns, with a line for each component."""
    names = curves["components"]
    if curves["is_spectrum"]:
        title = "wavelength, as the columns' names give it"
        across = field("x", title, scale={"zero": False, "nice": False}, axis={"tickCount": 8})
    else:
        across = field("x", None, "ordinal", sort=None, axis={"labelAngle": 0, "labelOverlap": True})
    encoding = {
        "x": across,
        "y": field("v", "loading"),
        "color": field(
            "pc", None, "nominal", scale={"domain": names, "range": PALETTE[: len(names)]}, legend={"columns": 5}
        ),
        "tooltip": tips(pc="component", x="wavelength" if curves["is_spectrum"] else "column", v="loading"),
    }
    zero = {"data": {"values": [{}]}, "mark": {"type": "rule", "color": GREY}, "encoding": {"y": {"datum": 0}}}
    return {"height": 280, "layer": [zero, {"data": {"values": curves["rows"]}, "mark": "line", "encoding": encoding}]}


def levels(categories: dict[str, Any]) -> dict[str, Spec]:
    """Return a bar chart of the levels' mean scores for each charted component, by key."""
    return {
        f"levels_{component}": {
            "data": {"values": rows},
            "height": 17 * len(rows),
            "mark": "bar",
            "encoding": {
                "x": field("v", f"mean score on {component}", axis={"tickCount": 5}),
                "y": field(
                    "label", None, "nominal", sort=None, axis={"ticks": False, "domain": False, "labelLimit": 200}
                ),
                "color": {"condition": {"test": "datum.v < 0", "value": BLUE}, "value": ORANGE},
                "tooltip": tips(name="level", share="of the rows", v="mean score"),
            },
        }
        for component, rows in categories["charted"].items()
    }
