"""What the summary says of a model's predictions: the figures, and the sentences."""

from collections.abc import Mapping
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from eigenline.core.cross_validation.performance import Confusion
from eigenline.core.sampling import evenly_spaced
from eigenline.model.model import Model
from eigenline.pipeline.analysis import Analysis
from eigenline.prepare.sampling import thinned
from eigenline.report.sentences.components import in_words
from eigenline.words import count, listing, metric_name, shown

_POINTS = 1500
_SAID = ("r2", "neg_root_mean_squared_error", "accuracy", "auc", "neg_log_loss")


def section(analysis: Analysis) -> dict[str, Any]:
    """Return the summary's ``prediction``.

    In a fit the confusion matrix is of held-out rows, and there are no ``scores``.
    """
    predictor, held_out = analysis.model.predictor, analysis.choice.held_out
    here = reduce(add, blocks) if (blocks := analysis.scored.performance) else None
    assert predictor
    judged = held_out.performance if analysis.own_fit and held_out else here
    return {
        "target": predictor.target,
        "model": predictor.learner,
        "classes": predictor.classes,
        "columns": predictor.names,
        "fitted_rows": predictor.rows,
        "in_sample": analysis.own_fit,
        "held_out": predictor.held_out,
        "rows": here.rows if here else 0,
        "scores": here.scores() if here else None,
        "unknown_class_rows": here.counts[-1].sum() if isinstance(here, Confusion) else 0,
        "confusion": judged.counts[:-1] if isinstance(judged, Confusion) else None,
    }


def pairs(analysis: Analysis) -> list[list[float]]:
    """Return [observed, predicted] pairs for the chart: of held-out rows in a fit, else of the rows at hand."""
    model, held_out, labelled = analysis.model, analysis.choice.held_out, analysis.checked.stats.labelled
    if not model.predictor or model.predictor.classes:
        return []
    if analysis.own_fit and held_out:
        return list(evenly_spaced(np.column_stack([held_out.observed, held_out.predicted]), _POINTS).tolist())
    if not labelled or not len(block := thinned(labelled.sample, _POINTS)):
        return []
    rows, truth = model.predictor.observed(block)
    return list(np.column_stack([truth.values, model.predict(model.scores(block)).values[rows]]).tolist())


def sentences(analysis: Analysis, prediction: dict[str, Any] | None) -> list[str]:
    """Return the headline's sentences on how well the target is predicted."""
    cv = analysis.choice.cv
    if prediction and not analysis.own_fit:
        return _about_new_rows(prediction)
    said = _about_study(cv, analysis.model) if cv else []
    if prediction and (analysis.choice.entry or analysis.model.k_rule != "target"):
        said.append(f"The outputs that were kept give {_scores(prediction['held_out'])}, held out.")
    if prediction:
        said.append(
            "The prediction in scores.parquet is in-sample, so it looks better than it is: "
            "the held-out score is the honest one."
        )
    return said


def with_score(summary: Mapping[str, Any]) -> str:
    """Return a run's headline in Prefect and MLflow: its verdict, and the score of any prediction.

    The score leads in the run that fitted the model, unless that alarms.
    """
    verdict, prediction = str(summary["verdict"]), summary.get("prediction")
    if not prediction:
        return verdict
    target = prediction["target"]
    if not prediction["in_sample"]:
        return f"{verdict}; {_scores(prediction['scores'])} for {target}" if prediction["scores"] else verdict
    score = f"{_scores(prediction['held_out'])} for {target}, held out"
    if not summary.get("cv", {}).get("predictable", True):
        score = f"{target} cannot be predicted: {_scores(prediction['held_out'])}, held out"
    return f"{verdict}; {score}" if summary["status"] == "alarm" else score


def _scores(scores: dict[str, float]) -> str:
    return listing(f"{metric_name(name)} {shown(name, scores[name])}" for name in _SAID if name in scores)


def _about_new_rows(prediction: dict[str, Any]) -> list[str]:
    """Return the sentences on how a saved model predicts these rows, beside its held-out score."""
    target, scores, held_out = prediction["target"], prediction["scores"], prediction["held_out"]
    if not scores:
        return [
            f"Predicted {target} by {prediction['model']}; no row here has it to check against. "
            f"Held out, the fit had {_scores(held_out)}."
        ]
    said = [
        f"On the {count(prediction['rows'], 'row')} here with {target}, {prediction['model']} has {_scores(scores)}. "
        f"Held out, the fit had {_scores(held_out)}."
    ]
    if unknown := prediction["unknown_class_rows"]:
        said.append(f"{count(unknown, 'row has', 'rows have')} a class that the model lacks, counted as a miss.")
    return said


def _about_study(cv: dict[str, Any], model: Model) -> list[str]:
    """Return the sentences on a cross-validation: its score, the baselines, and the best single component."""
    companion, metric = cv["companion"], cv["metric"]

    def both(prefix: str) -> str:
        return (
            f"{shown(companion, cv[f'{prefix}_{companion}'])} ({metric_name(metric)} "
            f"{shown(metric, cv[f'{prefix}_score'])})"
        )

    auc = f" and AUC {cv['nested_auc']:.3f}" if "nested_auc" in cv and metric != "roc_auc" else ""
    said = [
        f"Held out, in nested cross-validation, {cv['model']} predicts {cv['target']} with {metric_name(companion)} "
        f"{both('nested')}{auc}. All columns with no PCA give {both('all_columns')}, and a guess {both('dummy')}."
    ]
    best = int(np.argmax(cv["alone"]))
    said.append(
        f"The best single predictor is PC{best + 1}, with {model.spectrum.shares[best]:.1%} of the variance, "
        f"which is {in_words(model, model.spectrum.loadings[:, best])}."
        if cv["predictable"]
        else f"{cv['target']} cannot be predicted from these columns and rows: any gain on the guess is within noise."
    )
    if cv["predictable"] and cv["variance_rule_loses"]:
        eighty = cv["by_rule"]["cumulative"]
        said.append(
            f"The 80% rule would keep {count(eighty['k'], 'component')} and lose much: {metric_name(companion)} "
            f"{shown(companion, eighty[companion])} against {shown(companion, cv[f'curve_{companion}'][cv['k'] - 1])}."
        )
    if cv["predictable"] and cv["all_columns_win"]:
        cost = abs(1 - cv["nested_score"] / (cv["all_columns_score"] or np.inf))
        said.append(
            f"All columns beat the components by more than noise: reducing costs {cost:.1%} in {metric_name(metric)}."
        )
    if cv["sampled"]:
        said.append(f"The held-out scores come from a seeded sample of {count(cv['rows'], 'row')}.")
    return said
