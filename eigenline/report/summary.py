"""summary.json: the one account of a run, from which the terminal, Prefect, MLflow and the report all speak."""

from collections.abc import Sequence
from typing import Any

from eigenline.core.diagnostics import distance_contrast
from eigenline.core.sampling import evenly_spaced
from eigenline.formats.packing import FORMAT
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.fit.rotation import factor_correlations, rotated_loadings
from eigenline.pipeline.score.scoring import output_names
from eigenline.report.sentences import (
    diagnosis,
    index,
    notes,
    opening,
    predictions,
    ranks,
    segments,
    suitability,
    vectors,
    verdict,
)
from eigenline.report.sentences.components import by_categories, in_words, leading
from eigenline.sinks.writing import plain
from eigenline.version import __version__
from eigenline.words import count, listing, metric_name, shown

Summary = dict[str, Any]
_DESCRIBED, _IN_HEADLINE, _CONTRAST_ROWS = 12, 3, 300
# The subjects of the headline that answer each question.
_ANSWERS = {
    "verdict": (),
    "prediction": ("target",),
    "ranking": ("ranking", "index"),
    "segments": ("segments",),
    "structure": ("k", "neighbours", "components"),
}


def of_table(analysis: Analysis) -> Summary:
    """Return the summary of the table as it was read: what `check` prints, and how every other summary starts."""
    checked, table = analysis.checked, analysis.checked.table
    return {
        "format": FORMAT,
        "eigenline": __version__,
        "status": "ok",
        "inputs": table.inputs,
        "read_as": table.facts,
        "rows": checked.rows,
        "features": checked.columns.features,
        "means": plain(analysis.features.digest.mean.value),
        "excluded": checked.columns.left_out,
        "vectors": dict(checked.columns.vectors),
        "roles": checked.columns.side,
        "filled": checked.filled,
        "categories": {
            category.name: category.levels for category in checked.columns.categories if category.steps is None
        },
        "ordered": [
            category.name
            for category in checked.columns.categories
            if category.steps is not None and not category.predicts
        ],
        "transforms": {**checked.columns.transforms, **checked.columns.changes},
        "unseen_levels": checked.unseen,
        "notes": [*diagnosis.notes(analysis), *notes.about_table(analysis)],
    }


def of_rejection(paths: Sequence[str], reason: str) -> Summary:
    """Return the summary of a batch that was refused, with the reason and no results."""
    nothing: Summary = {"rows": 0, "features": [], "means": [], "excluded": {}, "eigenvalues": [], "k_by_rule": {}}
    unknown = dict.fromkeys(("k", "k_rule", "result", "mlflow_run_id", "flow_run_id"))
    said = {
        "status": "rejected",
        "inputs": list(paths),
        "verdict": reason.partition("\n")[0],
        "reason": reason,
        "notes": [reason],
    }
    return {"format": FORMAT, "eigenline": __version__} | said | nothing | unknown


def of_analysis(analysis: Analysis) -> Summary:
    """Return the whole of summary.json for an analysis, in types that JSON can hold."""
    model, choice, watch, spectrum = analysis.model, analysis.choice, analysis.monitoring, analysis.spectrum
    summary: Summary = of_table(analysis) | {
        "input_sha256": analysis.checked.sha256(),
        "status": watch.status,
        "verdict": verdict.sentence(analysis),
        "standardized": model.scaling.standardize,
        "robust": model.preparation.robust,
        "rows_in_fit": model.spectrum.rows,
        "solver": spectrum.solver,
        "rank": spectrum.rank,
        "eigenvalues": spectrum.eigenvalues,
        "shares": spectrum.shares,
        "method": model.output.method,
        "k": model.output.k,
        "k_rule": model.k_rule,
        "k_reason": model.k_reason,
        "pca_k": model.k,
        "own_k": choice.k,
        "kept_share": model.spectrum.shares[: model.k].sum(),
        "k_by_rule": {rule: answer.k for rule, answer in choice.answers.items()},
        "rule_reasons": {rule: answer.reason for rule, answer in choice.answers.items()},
        "outputs": output_names(analysis.checked, model),
        "components": _components(analysis),
        "artefact": diagnosis.section(analysis),
        "adequacy": suitability.section(analysis),
        "suitability": suitability.sentence(analysis),
        "neighbours": vectors.neighbours(analysis),
        "distance_contrast": _contrast(analysis),
        "ranking": ranks.section(analysis) | {"notes": list(notes.about_ranking(analysis))},
        "monitoring": verdict.monitoring_section(analysis),
        **verdict.alarm_section(analysis),
    }
    if model.index:
        summary["index"] = index.section(analysis)
    if model.segments:
        summary["segments"] = segments.section(analysis)
    if any(component["rotated"] for component in summary["components"]):
        summary["rotation"] = {"method": model.settings["rotate"], "correlations": factor_correlations(model)}
    if choice.cv:
        summary["cv"] = choice.cv
    if model.predictor:
        summary["prediction"] = predictions.section(analysis)
    if choice.entry:
        summary["method_cv"] = choice.entry.facts
    if watch.drift:
        summary["drift"] = watch.drift
    summary["notes"] += [
        *map(notes.sentence, choice.findings if analysis.own_fit else []),
        *notes.about_fit(analysis),
        *(vectors.notes(analysis) if analysis.own_fit else []),
        *segments.notes(analysis),
        *summary["ranking"]["notes"],
        *(analysis.reference.notes if analysis.reference else ()),
    ]
    if renamed := [name for name in summary["outputs"] if name not in model.output.names]:
        summary["notes"].append(f"Renamed in scores.parquet, which has columns of those names: {listing(renamed)}.")
    question, headline = _question(analysis), _headline(analysis, summary)
    caution = summary["artefact"]["sentences"] if summary["artefact"] else []
    if question == "prediction" or model.index:  # neither answer rests on what a component means
        summary["notes"] += [" ".join(caution)] if caution else []
        caution = []
    answer = [sentence for subject in _ANSWERS[question] for sentence in headline[subject]]
    # And then, briefly, whatever else was asked.
    asked = ["target", "ranking", "segments"] if model.directions.any() or analysis.periods else ["target", "segments"]
    answer += [headline[subject][0] for subject in asked if headline[subject] and subject not in _ANSWERS[question]]
    answer = [summary["verdict"], *answer] if question == "verdict" else answer
    headline = {subject: headline[subject] for subject in (*_ANSWERS[question], *headline)}
    summary |= {"question": question, "answer": [*caution, *answer], "headline": {"artefact": caution} | headline}
    summary["opening"] = [*caution, *opening.sentences(analysis, summary)]
    return dict(plain(summary))


def _question(analysis: Analysis) -> str:
    """Return the name of what the user asked, which the report and the terminal answer first."""
    model = analysis.model
    asked = {
        "verdict": not analysis.own_fit,
        "prediction": analysis.choice.cv,
        "ranking": ranks.is_asked_for(analysis) and ranks.makes_sense(analysis),
        "segments": model.segments,
    }
    return next((question for question, is_asked in asked.items() if is_asked), "structure")


def _components(analysis: Analysis) -> list[Summary]:
    """Return the summary's ``components``: each one's name, share, meaning and leading features."""
    model, spectrum = analysis.model, analysis.model.spectrum
    described = [
        (model.component(j), spectrum.shares[j], spectrum.loadings[:, j]) for j in range(min(model.k, _DESCRIBED))
    ]
    if (rotated := rotated_loadings(model)) is not None:
        correlations = factor_correlations(model)
        shares = (rotated * (rotated if correlations is None else rotated @ correlations)).sum(0) / spectrum.total
        described += [(f"RC{j + 1}", shares[j], pattern) for j, pattern in enumerate(rotated.T[:_DESCRIBED])]
    return [
        {
            "name": name,
            "rotated": name.startswith("RC"),
            "share": share,
            "meaning": in_words(model, weights) + vectors.ends_of(analysis, weights),
            "leading": {model.columns.features[at]: weight for at, weight in leading(weights).items()},
        }
        for name, share, weights in described
    ]


def _contrast(analysis: Analysis) -> Summary:
    model, values = analysis.model, analysis.features.sample.values
    scaled = model.scaling.apply(evenly_spaced(values, _CONTRAST_ROWS))
    return {
        "before": distance_contrast(scaled),
        "after": distance_contrast(scaled @ model.spectrum.loadings[:, : model.k]),
    }


def _headline(analysis: Analysis, summary: Summary) -> dict[str, list[str]]:
    """Return the answer in sentences, by subject."""
    model, choice = analysis.model, analysis.choice
    columns, features = len({origin.column for origin in model.columns.origins}), len(model.columns.features)
    holds = f"{count(model.k, 'component')} of {count(columns, 'column')}"
    holds += f" ({features:,} features)" if features > columns else ""
    share = f"{summary['kept_share']:.1%} of the variance"
    if analysis.own_fit:
        about_k = [f"Kept {holds}, with {share}. Why: {model.k_reason}."]
    else:
        about_k = [f"Scored with the reference's {holds}, which hold {share} there."]
        about_k += [] if analysis.only_applies else [f"This night alone would keep {choice.k}."]
    if model.output.method != "pca":
        size = count(model.output.k, "component") if model.output.columns is None else listing(model.output.names, 10)
        about_k.insert(
            0, f"In PCA's place, scores.parquet holds {size} by {model.output.method}. Ranks and flags stay PCA's."
        )
    if choice.entry:
        facts = choice.entry.facts
        about_k[0] += f" Its held-out {metric_name(facts['metric'])} is {shown(facts['metric'], facts['score'])}."

    described = [component for component in summary["components"] if component["rotated"]][:6] or summary["components"][
        :_IN_HEADLINE
    ]
    return {
        "k": about_k,
        "neighbours": vectors.about_neighbours(analysis, summary["neighbours"]),
        "components": [
            f"{component['name']} ({component['share']:.1%}) is {component['meaning']}." for component in described
        ]
        + (by_categories(*analysis.categories) if analysis.categories else []),
        "target": predictions.sentences(analysis, summary.get("prediction")),
        "ranking": ranks.sentences(analysis, summary["ranking"]) if summary["ranking"]["shown"] else [],
        "index": list(index.sentences(analysis, summary["index"])) if model.index else [],
        "segments": list(segments.sentences(analysis, summary["segments"])) if model.segments else [],
    }
