"""The charts of held-out scores and of predictions."""

from typing import Any

import numpy as np

from eigenline.report.charts.theme import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    SHAPES,
    Spec,
    component_axis,
    field,
    kept_colour,
    tips,
)
from eigenline.report.summary import Summary
from eigenline.words import metric_name, shortened

_MOST_CLASSES, _LONGEST_NAME = 15, 120


def _as_said(metric: str, scores: Any) -> list[float]:
    return [float(f"{-score if metric.startswith('neg_') else score:.4g}") for score in np.array(scores, float)]


def _metric_axis(metric: str, prefix: str = "held-out ") -> str:
    return prefix + metric_name(metric) + (" (lower is better)" if metric.startswith("neg_") else "")


def prediction(cv: Summary, shares: list[float]) -> dict[str, Spec]:
    """Return the charts of the held-out score by key: against k, against variance, and for each component alone."""
    metric, companion, reach = cv["metric"], cv["companion"], len(cv["curve"])
    series = zip(
        _as_said(metric, cv["curve"]),
        cv["errors"],
        cv[f"curve_{companion}"],
        _as_said(metric, cv["alone"]),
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
            "alone": alone,
            "share": max(float(f"{share:.3g}"), 1e-9),
            "total": round(total, 4),
            "kept": "kept" if n <= cv["k"] else "not kept",
        }
        for n, (v, e, beside, alone, share, total) in enumerate(series, 1)
    ]
    loose, data = {"scale": {"zero": False}}, {"data": {"values": rows}, "height": 220}
    colour = {"color": kept_colour("kept", "not kept")}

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
        "encoding": {"x": component_axis(reach, "k"), "y": field("low", title, **loose), "y2": {"field": "high"}},
    }
    place = {
        "x": field(
            "share",
            "share of the variance",
            scale={"type": "log", "nice": False, "padding": 18},
            axis={"format": ".2~p", "tickCount": 4, "labelOverlap": "greedy", "labelSeparation": 6},
        ),
        "y": field("alone", _metric_axis(metric, "alone, "), scale={"zero": False, "padding": 16}),
    }
    best = int(np.argmax(cv["alone"])) + 1
    return {
        "curve": curve(component_axis(reach, "k"), field("v", title, **loose), band),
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
                    | {"tooltip": tips(name="component", alone=metric_name(metric), share="share")},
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
    """Return the chart of each method's held-out score against k, with a large mark at its chosen k."""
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


def predictions(prediction: dict[str, Any], pairs: list[list[float]]) -> dict[str, Spec]:
    """Return the confusion matrix, or the chart of predicted against observed, by key; none without a target."""
    if prediction["confusion"] and np.any(prediction["confusion"]):
        return {"confusion": _confusion(prediction["classes"], np.array(prediction["confusion"]))}
    return {"predicted": _against_observed(pairs)} if pairs else {}


def _against_observed(pairs: list[list[float]]) -> Spec:
    low, high = float(np.min(pairs)), float(np.max(pairs))
    scale = {"domain": [low, high], "zero": False, "nice": False, "padding": 8}
    points = {
        "data": {"values": [{"x": float(f"{x:.7g}"), "y": float(f"{y:.7g}")} for y, x in pairs]},
        "mark": {"type": "circle", "color": BLUE, "size": 22, "opacity": 0.75 if len(pairs) < 300 else 0.35},
        "encoding": {"tooltip": tips(y="observed", x="predicted")},
    }
    diagonal = {
        "data": {"values": [{"x": end, "y": end} for end in (low, high)]},
        "mark": {"type": "line", "color": GREY, "strokeDash": [4, 3], "strokeWidth": 1.5},
    }
    axes = {
        name: field(name, title, scale=scale, axis={"tickCount": 5})
        for name, title in (("x", "predicted"), ("y", "observed"))
    }
    return {"height": 340, "layer": [diagonal, points], "encoding": axes}


def _confusion(classes: list[Any], counts: np.ndarray) -> Spec:
    """Return the confusion matrix of the commonest classes. The colour is a cell's share of its observed class."""
    sizes = counts.sum(1)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]).tolist()
    names = [str(label)[:_LONGEST_NAME] for label in classes]
    labels = shortened(names, 18)
    cells = [
        {"i": i, "j": j, "rows": int(counts[i, j]), "share": round(float(counts[i, j] / max(sizes[i], 1)), 3)}
        | {"observed": names[i], "predicted": names[j]}
        for i in shown
        for j in shown
    ]
    axis = {"labelExpr": "names[datum.value]", "ticks": False, "domain": False}
    upright = max(len(labels[at]) for at in shown) * len(shown) > 40
    shade = field(
        "share", None, scale={"range": ["#F4F8FB", BLUE], "domain": [0, 1], "interpolate": "rgb"}, legend=None
    )
    ink = {"condition": {"test": "datum.share > 0.65", "value": "white"}, "value": INK}
    return {
        "data": {"values": cells},
        "params": [{"name": "names", "value": labels}],
        "height": max(26 * len(shown), 130),
        "encoding": {
            "x": field("j", "predicted", "ordinal", axis=axis | {"orient": "top", "labelAngle": -90 if upright else 0}),
            "y": field("i", "observed", "ordinal", axis=axis),
            "tooltip": tips(observed="observed", predicted="predicted", rows="rows", share="share of the observed"),
        },
        "layer": [
            {"mark": {"type": "rect", "stroke": "white"}, "encoding": {"color": shade}},
            {
                "transform": [{"filter": "datum.rows > 0"}],
                "mark": {"type": "text", "fontSize": 12 if len(shown) < 8 else 10},
                "encoding": {"text": field("rows", format=","), "color": ink},
            },
        ],
    }
