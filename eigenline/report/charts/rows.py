"""The charts of where the rows lie."""

from typing import Any

from eigenline.report.charts.theme import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    SHAPES,
    Spec,
    field,
    tips,
)
from eigenline.report.pages.facts import LABEL_EDGE


def _coloured(colour: dict[str, Any], legend: bool = True) -> Spec:
    """Return the encodings that colour the rows: by a number, by a class (with a shape), or all alike."""
    hidden: Spec = {} if legend else {"legend": None}
    if colour["kind"] == "number":
        return {"color": field("c", colour["title"], scale={"scheme": "viridis"}, **hidden)}
    if colour["kind"] == "none":
        return {"color": {"value": BLUE}}
    classes = colour["classes"]
    shown = hidden or {"legend": {"columns": 5 if max(map(len, classes)) < 5 else 3, "symbolOpacity": 1}}
    return {
        channel: field(
            "c", colour["title"], "nominal", scale={"domain": classes, "range": values[: len(classes)]}, **shown
        )
        for channel, values in (("color", PALETTE), ("shape", SHAPES))
    }


def _row_tips(colour: dict[str, Any], **more: str) -> list[Spec]:
    return tips(id="row", **({} if colour["kind"] == "none" else {"c": "label"}), **more)


def biplot(points: dict[str, Any]) -> Spec:
    """Return the chart of the rows' scores with the columns' arrows.

    Its parameters ``a`` and ``b`` choose the components across and up.
    """

    def axis(name: str, which: str) -> Spec:
        scale = {"domain": {"expr": f"[-reach[{which}], reach[{which}]]"}, "nice": False}
        return field(name, "", scale=scale, axis={"title": {"expr": f"titles[{which}]"}, "tickCount": 6})

    def calculated(**formulas: str) -> list[Spec]:
        return [{"calculate": formula, "as": name} for name, formula in formulas.items()]

    def drawn(mark: Spec, x: str, y: str, **more: Any) -> Spec:
        ends = {channel: {"field": name} for channel, name in more.items()}
        return {"mark": mark, "encoding": {"x": axis(x, "a"), "y": axis(y, "b"), **ends}}

    many = len(points["rows"]) > 300
    rows = drawn(
        {"type": "point", "filled": True, "size": 22 if many else 50, "opacity": 0.5 if many else 0.75}, "px", "py"
    )
    rows["encoding"] |= _coloured(points["colour"]) | {"tooltip": _row_tips(points["colour"], px="across", py="up")}
    label = {
        "type": "text",
        "fontSize": 11,
        "align": {"expr": "datum.x >= 0 ? 'left' : 'right'"},
        "limit": {"expr": "width * 0.215 + 12"},
    }
    arrows = {
        "data": {"values": points["arrows"]},
        "transform": [
            {"filter": "datum.a == a && datum.b == b"},
            *calculated(zero="0", tx="datum.x * reach[a]", ty="datum.y * reach[b]", ny="datum.ly * reach[b]"),
            *calculated(shown="width > 600 ? datum.label : datum.brief"),
            *calculated(nx=f"(datum.x >= 0 ? 1 : -1) * {LABEL_EDGE} * reach[a]"),
        ],
        "layer": [
            drawn({"type": "rule", "color": INK, "strokeWidth": 1.2}, "zero", "zero", x2="tx", y2="ty"),
            drawn(
                {
                    "type": "point",
                    "shape": "triangle",
                    "filled": True,
                    "color": INK,
                    "opacity": 1,
                    "size": 45,
                    "angle": {"expr": "atan2(datum.x * width, datum.y * height) * 180 / PI"},
                },
                "tx",
                "ty",
            ),
            drawn({"type": "rule", "color": GREY, "strokeDash": [2, 2]}, "tx", "ty", x2="nx", y2="ny"),
            drawn(label | {"stroke": "white", "strokeWidth": 3, "strokeJoin": "round"}, "nx", "ny", text="shown"),
            drawn(label | {"color": INK}, "nx", "ny", text="shown", tooltip="name"),
        ],
    }
    values = {"a": 0, "b": 1, "reach": points["reach"], "titles": points["titles"]}
    return {
        "height": 400,
        "params": [{"name": name, "value": value} for name, value in values.items()],
        "layer": [
            {"data": {"name": "points"}, "transform": calculated(px="datum.s[a]", py="datum.s[b]"), **rows},
            arrows,
        ],
    }


def projection(points: dict[str, Any], component: int) -> Spec:
    """Return the chart of the rows' scores on one component, split by their label or target if there is one."""
    colour = points["colour"]
    encoding = {
        "x": field("v", points["titles"][component], axis={"tickCount": 6}),
        "color": _coloured(colour, legend=False)["color"],
    }
    height = 36
    if colour["kind"] == "class":
        encoding["y"], height = (
            field("c", None, "nominal", sort=colour["classes"]),
            max(15 * len(colour["classes"]), 48),
        )
        encoding["y"]["scale"] = {"domain": encoding["y"].pop("sort")}
    elif colour["kind"] == "number":
        encoding["y"], height = (
            field("c", colour["title"], scale={"zero": False}, axis={"tickCount": 4, "titleLimit": 130}),
            130,
        )
    return {
        "data": {"name": "points"},
        "transform": [{"calculate": f"datum.s[{component}]", "as": "v"}],
        "height": height,
        "mark": {"type": "circle" if colour["kind"] == "number" else "tick", "opacity": 0.6},
        "encoding": encoding | {"tooltip": _row_tips(colour, v="score")},
    }
