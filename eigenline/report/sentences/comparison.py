"""The summary and the table of a comparison of methods."""

import pandas as pd

from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.predict.comparison import Limits, MethodResult, recommend
from eigenline.pipeline.predict.prediction import CrossValidation
from eigenline.report.sentences import notes
from eigenline.report.summary import Summary, of_table
from eigenline.sinks.writing import plain
from eigenline.words import count, listing, metric_name, shown


def of_comparison(
    analysis: Analysis, problem: CrossValidation, limits: Limits, entries: list[MethodResult], reasons: dict[str, str]
) -> Summary:
    """Return summary.json for a comparison: the methods, best first, and the one that is recommended."""
    methods = sorted((entry.facts for entry in entries), key=lambda method: -method["score"])
    checked, chosen = analysis.checked, recommend(methods)
    summary: Summary = of_table(analysis) | {"input_sha256": checked.sha256(), "methods": methods}
    summary |= {
        "verdict": _recommendation(methods[0], chosen) + _about_pca(methods, chosen),
        "recommended": chosen and chosen["name"],
    }
    summary["not_applicable"] = {method: reason for method, reason in reasons.items() if reason}
    summary["notes"] += map(notes.sentence, problem.findings)
    if not problem.cv_data.target:
        summary["notes"].append(
            f"Reconstruction only improves with k, so no method keeps more than {limits.overall}; k sets that."
        )
    if len(problem.cv_data.values) < checked.rows and not checked.stats.is_complete:
        summary["notes"].append(
            f"The methods were fitted and scored on a seeded sample of {count(len(problem.cv_data.values), 'row')}."
        )
    if slow := [method["name"] for method in methods if method["budget_reached"]]:
        summary["notes"].append(f"The time budget stopped {listing(slow)} early; a larger budget gives more seconds.")
    return dict(plain(summary))


def _recommendation(best: Summary, choice: Summary | None) -> str:
    """Return the sentence that says which method to use and why, or that none is of use."""
    if choice is None:
        rebuilding = best["task"] == "reconstruction"
        aim = "rebuilds the rows better than their mean" if rebuilding else "predicts the target better than a guess"
        return f"No method {aim} does, so none is recommended."
    metric, use = (
        best["metric"],
        f"Use {choice['name']} with {count(choice['k'], 'column' if choice['columns'] else 'component')}",
    )
    score = f"held-out {metric_name(metric)} {shown(metric, choice['score'])}"
    if choice is best:
        return f"{use}: it is the best, at {score}, and nothing simpler comes close."
    return (
        f"{use}: at {score}, it is the simplest method within one standard error of "
        f"the best ({best['name']}, {shown(metric, best['score'])})."
    )


def _about_pca(methods: list[Summary], choice: Summary | None) -> str:
    """Return a sentence on how PCA did, or nothing if the recommendation has said so."""
    best, pca = methods[0], next((method for method in methods if method["name"] == "pca"), None)
    if not pca or not choice or pca is choice or pca is best:
        return ""
    place = 1 + sum(method["score"] > pca["score"] for method in methods)
    gap = "within one standard error of" if pca["score"] >= best["score"] - best["error"] else "clearly behind"
    return (
        f" PCA, with {count(pca['k'], 'component')}, gives {shown(pca['metric'], pca['score'])}: "
        f"place {place} of {len(methods)}, {gap} the best."
    )


def methods_table(methods: list[Summary]) -> pd.DataFrame:
    """Return a row for each method, with its k, score, error, time and the columns that it kept."""
    chosen = [", ".join(f"{name} ({share:.0%})" for name, share in method["columns"].items()) for method in methods]
    shown_keys = ["name", "k", "metric", "score", "error", "seconds", "budget_reached"]
    return pd.DataFrame(methods)[shown_keys].assign(columns=chosen)
