"""Which of a summary's numbers become MLflow metrics. No key holds a column's name, which MLflow might refuse."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

Point = tuple[str, Any, int]  # key, value and step
_MOST_STEPS = 1000


def of_run(summary: Mapping[str, Any]) -> Iterator[Point]:
    """Yield the metrics of a run's summary, each as (key, value, step)."""
    shares = summary["shares"]
    yield from _series({"eigenvalue": summary["eigenvalues"], "cumulative_share": list(accumulate(shares))})
    yield from _scalars("", summary, "k", "own_k", "rows", "rank", "kept_share")
    yield from _scalars(
        "",
        {"features": len(summary["features"]), "pc1_share": shares[0], "filled_cells": sum(summary["filled"].values())},
    )
    yield from _scalars("k_", summary["k_by_rule"])
    yield from _scalars("", summary["adequacy"] or {}, "kmo", "bartlett_p", "log_determinant")
    yield from _scalars("neighbours_", summary.get("neighbours") or {}, "kept")
    yield from _scalars("", summary["monitoring"], "flagged")
    if cv := summary.get("cv"):
        yield from of_study(cv, "cv_")
        yield from _scalars("cv_", cv, "k", "nested_auc", "all_columns_score", f"all_columns_{cv['companion']}")
        yield from _scalars("cv_score_", {rule: found["score"] for rule, found in cv["by_rule"].items()})
        yield from _series({"cv_alone": cv["alone"], f"cv_alone_{cv['companion']}": cv[f"alone_{cv['companion']}"]})
    if prediction := summary.get("prediction"):
        yield from _scalars("held_out_", prediction["held_out"])
        yield from _scalars("prediction_", prediction["scores"] or {})
        yield from _scalars("prediction_", prediction, "rows")
    if "method_cv" in summary:
        yield from of_study(summary["method_cv"], "method_")
    if drift := summary.get("drift"):
        yield from _scalars(
            "drift_", drift, "changed", "angle", "flagged_share", "largest_mean_shift", "largest_scale_ratio"
        )
        yield from _series({"drift_congruence": drift["congruence"]})


def of_study(study: Mapping[str, Any], prefix: str = "") -> Iterator[Point]:
    """Yield the metrics of a cross-validation: its nested scores, and its curves with k as the step."""
    companion = study["companion"]
    yield from _scalars(
        prefix, study, "nested_score", "nested_error", "dummy_score", "predictable", f"nested_{companion}"
    )
    for key in ("curve", "errors", f"curve_{companion}"):
        steps = study.get("sizes") or range(1, len(study[key]) + 1)
        yield from ((prefix + key, value, step) for value, step in zip(study[key], steps, strict=True))


def of_method(method: Mapping[str, Any]) -> Iterator[Point]:
    """Yield the metrics of one method in a comparison."""
    yield from _scalars("", method, "k", "score", "seconds", "budget_reached")
    yield from of_study(method)


def _scalars(prefix: str, values: Mapping[str, Any], *keys: str) -> Iterator[Point]:
    return ((prefix + key, values.get(key), 0) for key in keys or values)


def _series(series: Mapping[str, list[float]]) -> Iterator[Point]:
    return ((key, value, step) for key, values in series.items() for step, value in enumerate(values[:_MOST_STEPS], 1))
