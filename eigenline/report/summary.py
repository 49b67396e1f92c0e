"""summary.json: the one account of a run, from which the terminal, Prefect, MLflow and the report all speak."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenline.core.diagnostics import distance_contrast
from eigenline.core.sampling import evenly_spaced
from eigenline.formats.packing import FORMAT
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.fitting import rotated_loadings
from eigenline.pipeline.scoring import output_names
from eigenline.report import notes, predictions, verdict
from eigenline.report.components import by_categories, in_words, leading
from eigenline.sinks.writing import plain
from eigenline.version import __version__
from eigenline.words import count, listing, metric_name, shown

Summary = dict[str, Any]
_DESCRIBED, _SHOWN_AT_EACH_END, _CONTRAST_ROWS = 12, 5, 300


def of_table(analysis: Analysis) -> Summary:
    """What `check` says, and how every other summary starts."""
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
        "excluded": checked.columns.excluded,
        "roles": checked.columns.side,
        "filled": checked.filled,
        "categories": {each.name: each.levels for each in checked.columns.categories if each.steps is None},
        "ordered": [each.name for each in checked.columns.categories if each.steps is not None],
        "transforms": dict(checked.columns.transforms),
        "unseen_levels": checked.unseen,
        "notes": list(notes.about_table(analysis)),
    }


def of_rejection(paths: Sequence[str], reason: str) -> Summary:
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
    model, own, watch, spectrum = analysis.model, analysis.choice, analysis.monitoring, analysis.spectrum
    summary: Summary = of_table(analysis) | {
        "input_sha256": analysis.checked.sha256(),
        "status": watch.status,
        "verdict": verdict.sentence(analysis),
        "standardized": model.scaling.standardize,
        "solver": spectrum.solver,
        "rank": spectrum.rank,
        "eigenvalues": spectrum.eigenvalues,
        "shares": spectrum.shares,
        "method": model.output.method,
        "k": model.output.k,
        "k_rule": model.k_rule,
        "k_reason": model.k_reason,
        "pca_k": model.k,
        "own_k": own.k,
        "kept_share": model.spectrum.shares[: model.k].sum(),
        "k_by_rule": {rule: answer.k for rule, answer in own.answers.items()},
        "rule_reasons": {rule: answer.reason for rule, answer in own.answers.items()},
        "outputs": output_names(analysis.checked, model),
        "components": _components(analysis),
        "adequacy": _adequacy(analysis),
        "distance_contrast": _contrast(analysis),
        "ranking": _ranking(analysis),
        "monitoring": verdict.monitoring_section(analysis),
    }
    if own.cv:
        summary["cv"] = own.cv
    if model.predictor:
        summary["prediction"] = predictions.section(analysis)
    if own.entry:
        summary["method_cv"] = own.entry.facts
    if watch.drift:
        summary["drift"] = watch.drift
    summary["notes"] += [
        *map(notes.sentence, own.findings if analysis.own_fit else []),
        *notes.about_fit(analysis),
        *notes.about_ranking(analysis),
        *(analysis.reference.notes if analysis.reference else ()),
    ]
    if renamed := [name for name in summary["outputs"] if name not in model.output.names]:
        summary["notes"].append(f"Renamed in scores.parquet, which has columns of those names: {listing(renamed)}.")
    summary["headline"] = _headline(analysis, summary)
    return dict(plain(summary))


def _components(analysis: Analysis) -> list[Summary]:
    model, spectrum = analysis.model, analysis.model.spectrum
    described = [
        (model.component(j), spectrum.shares[j], spectrum.loadings[:, j]) for j in range(min(model.k, _DESCRIBED))
    ]
    if (rotated := rotated_loadings(model)) is not None:
        described += [(f"RC{j + 1}", own @ own / spectrum.total, own) for j, own in enumerate(rotated.T[:_DESCRIBED])]
    return [
        {
            "name": name,
            "share": share,
            "meaning": in_words(model, weights),
            "leading": {model.columns.features[at]: weight for at, weight in leading(model, weights).items()},
        }
        for name, share, weights in described
    ]


def _adequacy(analysis: Analysis) -> Summary | None:
    if not (found := analysis.adequacy):
        return None
    return {
        "determinant": np.exp(found.log_determinant),
        "log_determinant": found.log_determinant,
        "kmo": found.kmo,
        "kmo_by_column": found.kmo_by_column,
        "bartlett_chi_square": found.bartlett_chi_square,
        "bartlett_df": found.bartlett_df,
        "bartlett_p": found.bartlett_p,
    }


def _contrast(analysis: Analysis) -> Summary:
    model, values = analysis.model, analysis.features.sample.values
    scaled = model.scaling.apply(evenly_spaced(values, _CONTRAST_ROWS))
    return {
        "before": distance_contrast(scaled),
        "after": distance_contrast(scaled @ model.spectrum.loadings[:, : model.k]),
    }


def _ranking(analysis: Analysis) -> Summary:
    model, frame, ids = analysis.model, analysis.ranking.frame, analysis.ranking.ids
    names = np.array(model.columns.features)

    def rows(positions: range) -> list[Summary]:
        shown_columns = [name for name in ("rank", "score", "rank_low", "rank_high", "move") if name in frame]
        records = frame[shown_columns].iloc[positions].to_dict("records")
        return [
            {"id": own, **record} for own, record in zip(ids.iloc[positions].fillna("").tolist(), records, strict=True)
        ]

    top = min(_SHOWN_AT_EACH_END, len(frame))
    return {
        "by": model.component(len(model.mixture) - 1)
        if model.settings["rank_by"] != "index"
        else "the variance-weighted index",
        "anchored": bool(model.directions.any()),
        "first_is": in_words(model, model.ranking_weights),
        "lower_is_better": names[model.directions < 0],
        "higher_is_better": names[model.directions > 0],
        "id": ids.name,
        "moves_since": analysis.ranking.since,
        "top": rows(range(top)),
        "bottom": rows(range(max(len(frame) - _SHOWN_AT_EACH_END, top), len(frame))),
    }


def _headline(analysis: Analysis, summary: Summary) -> dict[str, list[str]]:
    """The answer in sentences, by subject."""
    model, ranking, own = analysis.model, summary["ranking"], analysis.choice
    holds = f"{count(model.k, 'component')} of {count(len(model.columns.features), 'column')}"
    share = f"{summary['kept_share']:.1%} of the variance"
    if analysis.own_fit:
        about_k = [f"Kept {holds}, with {share}. Why: {model.k_reason}."]
    else:
        about_k = [f"Scored with the reference's {holds} ({share} there). This table alone would keep {own.k}."]
    if model.output.method != "pca":
        size = count(model.output.k, "component") if model.output.columns is None else listing(model.output.names, 10)
        about_k.insert(
            0, f"In PCA's place, scores.parquet holds {size} by {model.output.method}. Ranks and flags stay PCA's."
        )
    if own.entry:
        facts = own.entry.facts
        about_k[0] += f" Its held-out {metric_name(facts['metric'])} is {shown(facts['metric'], facts['score'])}."

    first = ranking["top"][0]["id"]
    leader = f"{analysis.checked.columns.side.get('id', 'Row')} {first}" if str(first).isdigit() else str(first)
    tied = int((analysis.ranking.frame["rank"] == 1).sum()) - 1
    leader += f" (tied with {count(tied, 'other')})" * bool(tied)
    if ranking["anchored"]:
        ways = [
            f"{way} is better in {listing(names.tolist(), 10)}"
            for way in ("lower", "higher")
            if len(names := ranking[f"{way}_is_better"])
        ]
        about_rank = f"{leader} ranks first on {ranking['by']}, where {'; '.join(ways)}."
    else:
        about_rank = (
            f"{leader} is highest on {ranking['by']}, which means {ranking['first_is']}. Rank 1 is highest, not best: "
            "pass --lower-is-better or --higher-is-better to say which way is good."
        )
    return {
        "k": about_k,
        "components": [
            f"{each['name']} ({each['share']:.1%}) is {each['meaning']}." for each in summary["components"][:3]
        ]
        + (by_categories(*analysis.categories) if analysis.categories else []),
        "target": predictions.sentences(analysis, summary.get("prediction")),
        "ranking": [about_rank],
    }
