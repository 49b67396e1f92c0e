"""The charts of the spectrum, and of what the components consist of."""

from typing import Any

import numpy as np

from eigenline.report.charts.theme import (
    BLUE,
    GREY,
    ORANGE,
    Spec,
    component_axis,
    field,
    kept_colour,
    tips,
)
from eigenline.report.pages.facts import Records
from eigenline.report.summary import Summary


def spectrum(summary: Summary) -> dict[str, Spec]:
    """Return the scree plot, the cumulative variance chart and the chart of each rule's k, by key."""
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
        "encoding": {"x": component_axis(reach)},
    }

    def curve(y: Spec, *extra: Spec) -> Spec:
        marks = {
            "color": kept_colour("kept", "not kept"),
            "tooltip": tips(n="component", value="eigenvalue", share="share", total="cumulative"),
        }
        place = {"x": component_axis(reach), "y": y}
        line = {"mark": {"type": "line", "color": GREY, "strokeWidth": 1.5}, "encoding": place}
        dots = {"mark": {"type": "circle", "size": 55, "opacity": 1}, "encoding": place | marks}
        return {"data": {"values": rows}, "height": 220, "layer": [*extra, cut, line, dots]}

    eighty = {
        "data": {"values": [{"total": 0.8}]},
        "mark": {"type": "rule", "color": ORANGE},
        "encoding": {"y": {"field": "total", "type": "quantitative"}},
    }
    answers = {"chosen": k} | {rule: rule_k for rule, rule_k in summary["k_by_rule"].items() if rule_k is not None}
    marks = [
        {
            "rule": rule,
            "k": rule_k,
            "n": min(max(rule_k, 0.5), reach + 0.5),
            "why": summary["rule_reasons"].get(rule, ""),
        }
        for rule, rule_k in answers.items()
    ]
    place = {
        "x": component_axis(reach, "k"),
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


def columns(facts: dict[str, Any], standardized: bool) -> dict[str, Spec]:
    """Return the heat maps of loadings, contributions and the correlation or covariance matrix, by key."""

    def named(name: str, **axis: Any) -> Spec:
        return field(
            name, None, "ordinal", axis={"labelExpr": "labels[datum.value]", "ticks": False, "domain": False, **axis}
        )

    def grid(rows: Records, across: Spec, colour: Spec, **tooltip: str) -> Spec:
        return {
            "data": {"values": rows},
            "params": [{"name": name, "value": facts[name]} for name in ("names", "labels")],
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
            named(
                "j", labelAngle=-90, labelOverlap=False, labelFontSize={"expr": "min(11, 1.1 * width / length(names))"}
            ),
            diverging(measure, matrix, standardized),
            other="and",
            v=measure,
        ),
    }
