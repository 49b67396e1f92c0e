"""Predicted against observed, or the confusion matrix."""

from typing import Any

import numpy as np

from eigenline.report.charts.theme import BLUE, GREY, INK, Spec, field, tips
from eigenline.words import shortened

_MOST_CLASSES, _LONGEST_NAME = 15, 120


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
