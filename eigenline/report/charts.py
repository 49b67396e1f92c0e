"""Vega-Lite descriptions of the charts. The colours are Okabe and Ito's and Tol's, which suit colour-blind readers."""

from typing import Any

import numpy as np

from eigenline.analysis.prediction import metric_name
from eigenline.analysis.summary import Summary
from eigenline.report.facts import LABEL_EDGE, Records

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
        "labelLimit": 110,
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
    return {"field": name, "type": kind, "title": title, **more}


def tips(**titles: str) -> list[Spec]:
    return [field(name, title, "nominal") for name, title in titles.items()]


def _numbers(reach: int, title: str | None = "component") -> Spec:
    ticks = list(range(1, reach + 1)) if reach <= 12 else [1, *range(step := 5 * -(-reach // 40), reach + 1, step)]
    return field(
        "n",
        title,
        scale={"domain": [0.5, reach + 0.5], "nice": False, "zero": False},
        axis={"values": ticks, "format": "d", "grid": False},
    )


def _kept(*legend: str) -> Spec:
    return field("kept", None, "nominal", scale={"domain": list(legend), "range": [BLUE, GREY]})


def spectrum(summary: Summary) -> dict[str, Spec]:
    """The scree plot, the cumulative variance, and each rule's k."""
    k, shares = summary["own_k"], summary["shares"]
    reach = min(len(shares), max(30, k + 5))
    rows = [
        {
            "n": n,
            "value": float(f"{value:.5g}"),
            "share": f"{share:.1%}",
            "total": round(total, 4),
            "kept": "kept" if n <= k else "not kept",
        }
        for n, value, share, total in zip(
            range(1, reach + 1), summary["eigenvalues"], shares, np.cumsum(shares).tolist(), strict=False
        )
    ]
    cut = {
        "data": {"values": [{"n": k + 0.5}]},
        "mark": {"type": "rule", "color": BLUE, "strokeDash": [4, 3]},
        "encoding": {"x": _numbers(reach)},
    }

    def curve(y: Spec, *extra: Spec) -> Spec:
        marks = {
            "color": _kept("kept", "not kept"),
            "tooltip": tips(n="component", value="eigenvalue", share="share", total="cumulative"),
        }
        place = {"x": _numbers(reach), "y": y}
        line = {"mark": {"type": "line", "color": GREY, "strokeWidth": 1.5}, "encoding": place}
        dots = {"mark": {"type": "circle", "size": 55, "opacity": 1}, "encoding": place | marks}
        return {"data": {"values": rows}, "height": 220, "layer": [*extra, cut, line, dots]}

    eighty = {
        "data": {"values": [{"total": 0.8}]},
        "mark": {"type": "rule", "color": ORANGE},
        "encoding": {"y": {"field": "total", "type": "quantitative"}},
    }
    answers = {"chosen": k} | {rule: own for rule, own in summary["k_by_rule"].items() if own is not None}
    marks = [
        {"rule": rule, "k": own, "n": min(max(own, 0.5), reach + 0.5), "why": summary["rule_reasons"].get(rule, "")}
        for rule, own in answers.items()
    ]
    place = {
        "x": _numbers(reach, "k"),
        "y": field(
            "rule", None, "nominal", sort=None, axis={"grid": True, "ticks": False, "domain": False, "labelPadding": 14}
        ),
    }
    colour = {"condition": {"test": "datum.rule == 'chosen'", "value": BLUE}, "value": "#5B6770"}
    rules = [
        {
            "mark": {"type": "circle", "size": 330, "opacity": 1},
            "encoding": place | {"color": colour, "tooltip": tips(rule="rule", k="k", why="why")},
        },
        {"mark": {"type": "text", "color": "white", "fontSize": 10}, "encoding": place | {"text": field("k")}},
    ]
    return {
        "scree": curve(field("value", "eigenvalue")),
        "cumulative": curve(
            field("total", "cumulative variance", scale={"domain": [0, 1]}, axis={"format": "%"}), eighty
        ),
        "rules": {"data": {"values": marks}, "height": 20 * len(marks), "layer": rules},
    }


def _coloured(colour: dict[str, Any], legend: bool = True) -> Spec:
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
    """The parameters ``a`` and ``b`` are the components across and up."""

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
        "limit": {"expr": "width * 0.215"},
    }
    arrows = {
        "data": {"values": points["arrows"]},
        "transform": [
            {"filter": "datum.a == a && datum.b == b"},
            *calculated(zero="0", tx="datum.x * reach[a]", ty="datum.y * reach[b]", ny="datum.ly * reach[b]"),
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
            drawn(label | {"stroke": "white", "strokeWidth": 3, "strokeJoin": "round"}, "nx", "ny", text="name"),
            drawn(label | {"color": INK}, "nx", "ny", text="name", tooltip="name"),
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


def columns(facts: dict[str, Any], standardized: bool) -> dict[str, Spec]:
    def named(name: str, **axis: Any) -> Spec:
        return field(
            name, None, "ordinal", axis={"labelExpr": "names[datum.value]", "ticks": False, "domain": False, **axis}
        )

    def grid(rows: Records, across: Spec, colour: Spec, **tooltip: str) -> Spec:
        return {
            "data": {"values": rows},
            "params": [{"name": "names", "value": facts["names"]}],
            "transform": [
                {"calculate": "names[datum.i]", "as": "one"},
                {"calculate": "names[datum.j || 0]", "as": "other"},
            ],
            "height": max(15 * len(facts["names"]), 70),
            "mark": {"type": "rect", "stroke": "white", "strokeWidth": 0.5},
            "encoding": {"x": across, "y": named("i"), "color": colour, "tooltip": tips(one="column", **tooltip)},
        }

    def diverging(title: str, rows: Records, edge: float = 0) -> Spec:
        edge = edge or max(abs(row["v"]) for row in rows)
        return field(
            "v", title, scale={"scheme": "blueorange", "domain": [-edge, edge]}, legend={"format": "~g", "tickCount": 3}
        )

    components = field(
        "pc",
        None,
        "ordinal",
        sort=facts["components"],
        axis={
            "orient": "top",
            "ticks": False,
            "domain": False,
            "labelAngle": -90 if len(facts["components"]) > 5 else 0,
        },
    )
    loadings, matrix, measure = facts["loadings"], facts["matrix"], "correlation" if standardized else "covariance"
    shares = field("share", "contribution, %", scale={"scheme": "blues", "zero": True})
    return {
        "loadings": grid(loadings, components, diverging("loading", loadings), pc="component", v="loading"),
        "contributions": grid(loadings, components, shares, pc="component", share="contribution, %"),
        "matrix": grid(
            matrix,
            named("j", labelAngle=-90, labelOverlap="greedy"),
            diverging(measure, matrix, standardized),
            other="and",
            v=measure,
        ),
    }


def _as_said(metric: str, scores: Any) -> list[float]:
    return [float(f"{-score if metric.startswith('neg_') else score:.4g}") for score in np.array(scores, float)]


def _metric_axis(metric: str, prefix: str = "held-out ") -> str:
    return prefix + metric_name(metric) + (" (lower is better)" if metric.startswith("neg_") else "")


def prediction(cv: Summary, shares: list[float]) -> dict[str, Spec]:
    metric, companion, reach = cv["metric"], cv["companion"], len(cv["curve"])
    series = zip(
        _as_said(metric, cv["curve"]),
        cv["errors"],
        cv[f"curve_{companion}"],
        cv[f"alone_{companion}"],
        shares,
        np.cumsum(shares).tolist(),
        strict=False,
    )
    rows = [
        {
            "n": n,
            "name": f"PC{n}",
            "v": v,
            "low": v - (e or 0),
            "high": v + (e or 0),
            "beside": round(beside, 3),
            "alone": round(alone, 3),
            "share": max(float(f"{share:.3g}"), 1e-9),
            "total": round(total, 4),
            "kept": "kept" if n <= cv["k"] else "not kept",
        }
        for n, (v, e, beside, alone, share, total) in enumerate(series, 1)
    ]
    loose, data = {"scale": {"zero": False}}, {"data": {"values": rows}, "height": 220}
    colour = {"color": _kept("kept", "not kept")}

    def curve(x: Spec, y: Spec, *under: Spec) -> Spec:
        hover = {
            "tooltip": tips(n="k", v=metric_name(metric), beside=metric_name(companion), total="cumulative variance")
        }
        line = {"mark": {"type": "line", "color": GREY, "strokeWidth": 1.5}, "encoding": {"x": x, "y": y}}
        return data | {
            "layer": [
                *under,
                line,
                {"mark": {"type": "circle", "size": 50, "opacity": 1}, "encoding": {"x": x, "y": y, **colour, **hover}},
            ]
        }

    title = _metric_axis(metric, "")
    band = {
        "mark": {"type": "area", "color": "#DCE6EE"},
        "encoding": {"x": _numbers(reach, "k"), "y": field("low", title, **loose), "y2": {"field": "high"}},
    }
    place = {
        "x": field(
            "share",
            "share of the variance",
            scale={"type": "log", "padding": 18},
            axis={"format": ".2~p", "tickCount": 4, "labelOverlap": "greedy", "labelSeparation": 6},
        ),
        "y": field("alone", f"{metric_name(companion)} alone", scale={"zero": False, "padding": 16}),
    }
    best = int(np.argmax(cv[f"alone_{companion}"])) + 1
    return {
        "curve": curve(_numbers(reach, "k"), field("v", title, **loose), band),
        "against_variance": curve(
            field("total", "cumulative variance", axis={"format": "%", "tickCount": 5}, **loose),
            field("beside", f"held-out {metric_name(companion)}", **loose),
        ),
        "usefulness": data
        | {
            "layer": [
                {
                    "mark": {"type": "circle", "size": 60, "opacity": 0.9},
                    "encoding": place
                    | colour
                    | {"tooltip": tips(name="component", alone=metric_name(companion), share="share")},
                },
                {
                    "transform": [{"filter": f"datum.n == 1 || datum.n == {best}"}],
                    "mark": {"type": "text", "dy": -11},
                    "encoding": place | {"text": field("name", None, "nominal")},
                },
            ]
        },
    }


def methods(entries: list[Summary]) -> Spec:
    """Each method's held-out score against k; the large mark is its chosen k."""
    metric, names = entries[0]["metric"], [entry["name"] for entry in entries]
    rows = [
        {"method": entry["name"], "k": k, "v": score, "chosen": k == entry["k"]}
        for entry in entries
        for k, score in zip(entry["sizes"], _as_said(metric, entry["curve"]), strict=True)
    ]
    ticks = [k for k in (1, 2, 3, 5, 10, 20, 30, 50, 100) if k <= max(row["k"] for row in rows)]
    place = {
        "x": field(
            "k", "k", scale={"type": "log", "nice": False, "padding": 10}, axis={"values": ticks, "format": "d"}
        ),
        "y": field("v", _metric_axis(metric), scale={"zero": False}),
    }
    colour = field("method", None, "nominal", scale={"domain": names, "range": PALETTE[: len(names)]})
    marks = {
        "color": colour,
        "shape": colour | {"scale": {"domain": names, "range": SHAPES[: len(names)]}},
        "size": {"condition": {"test": "datum.chosen", "value": 170}, "value": 30},
    }
    return {
        "data": {"values": rows},
        "height": 360,
        "layer": [
            {"mark": {"type": "line", "strokeWidth": 1.5}, "encoding": place | {"color": colour | {"legend": None}}},
            {
                "mark": {"type": "point", "filled": True, "opacity": 1},
                "encoding": place | marks | {"tooltip": tips(method="method", k="k", v=metric_name(metric))},
            },
        ],
        "resolve": {"scale": {"color": "independent", "shape": "independent"}},
    }


def monitoring(control: dict[str, Any], blamed: dict[str, int], nights: Records) -> dict[str, Spec]:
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
