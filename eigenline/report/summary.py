"""summary.json: the one account of a run, from which the terminal, Prefect, MLflow and the report all speak."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenline import __version__
from eigenline.core.diagnostics import distance_contrast
from eigenline.core.sampling import evenly_spaced
from eigenline.formats.packing import FORMAT
from eigenline.pipeline.comparison import Entry, Limits, recommend
from eigenline.pipeline.fitting import rotated_loadings
from eigenline.pipeline.outcome import Outcome
from eigenline.pipeline.prediction import Problem
from eigenline.pipeline.scoring import output_names
from eigenline.pipeline.validation import Checked
from eigenline.report import notes
from eigenline.sinks.writing import plain
from eigenline.words import count, listing, metric_name, shown

Summary = dict[str, Any]
_DESCRIBED, _SHOWN_AT_EACH_END, _CONTRAST_ROWS = 12, 5, 300


def of_table(checked: Checked) -> Summary:
    """What `check` says, and how every other summary starts."""
    table = checked.table
    return {
        "format": FORMAT,
        "eigenline": __version__,
        "status": "ok",
        "inputs": [file.location for file in table.files],
        "read_as": table.facts,
        "rows": checked.rows,
        "features": checked.columns.features,
        "means": plain(checked.features.digest.mean.value),
        "excluded": checked.columns.excluded,
        "roles": checked.columns.side,
        "filled": checked.filled,
        "notes": notes.about_table(checked),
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


def of_outcome(outcome: Outcome) -> Summary:
    model, own, watch, spectrum = outcome.model, outcome.own, outcome.watch, outcome.spectrum
    summary: Summary = of_table(outcome.checked) | {
        "status": watch.status,
        "verdict": watch.verdict,
        "standardized": model.settings["standardize"],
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
        "outputs": output_names(outcome.checked, model),
        "components": _components(outcome),
        "adequacy": _adequacy(outcome),
        "distance_contrast": _contrast(outcome),
        "ranking": _ranking(outcome),
        "monitoring": watch.monitoring,
    }
    if own.cv:
        summary["cv"] = own.cv
    if own.entry:
        summary["method_cv"] = own.entry.facts
    if watch.drift:
        summary["drift"] = watch.drift
    summary["notes"] += [
        *(own.notes if outcome.own_fit else []),
        *notes.about_fit(outcome),
        *notes.about_ranking(outcome),
    ]
    if renamed := [name for name in summary["outputs"] if name not in model.output.names]:
        summary["notes"].append(f"Renamed in scores.parquet, which has columns of those names: {listing(renamed)}.")
    summary["headline"] = _headline(outcome, summary)
    return dict(plain(summary))


def _components(outcome: Outcome) -> list[Summary]:
    model, spectrum = outcome.model, outcome.model.spectrum
    described = [
        (model.component(j), spectrum.shares[j], spectrum.loadings[:, j]) for j in range(min(model.k, _DESCRIBED))
    ]
    if (rotated := rotated_loadings(model)) is not None:
        described += [(f"RC{j + 1}", own @ own / spectrum.total, own) for j, own in enumerate(rotated.T[:_DESCRIBED])]
    return [
        {"name": name, "share": share, "meaning": outcome.in_words(weights), "leading": dict(outcome.leading(weights))}
        for name, share, weights in described
    ]


def _adequacy(outcome: Outcome) -> Summary | None:
    if not (found := outcome.adequacy):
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


def _contrast(outcome: Outcome) -> Summary:
    model, values = outcome.model, outcome.checked.features.sample.values
    scaled = model.scaling.apply(evenly_spaced(values, _CONTRAST_ROWS))
    return {
        "before": distance_contrast(scaled),
        "after": distance_contrast(scaled @ model.spectrum.loadings[:, : model.k]),
    }


def _ranking(outcome: Outcome) -> Summary:
    model, frame, ids = outcome.model, outcome.ranking.frame, outcome.ranking.ids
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
        "first_is": outcome.in_words(model.ranking_weights),
        "lower_is_better": names[model.directions < 0],
        "higher_is_better": names[model.directions > 0],
        "id": ids.name,
        "moves_since": outcome.ranking.since,
        "top": rows(range(top)),
        "bottom": rows(range(max(len(frame) - _SHOWN_AT_EACH_END, top), len(frame))),
    }


def _headline(outcome: Outcome, summary: Summary) -> dict[str, list[str]]:
    """The answer in sentences, by subject."""
    model, ranking, own = outcome.model, summary["ranking"], outcome.own
    holds = f"{count(model.k, 'component')} of {count(len(model.columns.features), 'column')}"
    share = f"{summary['kept_share']:.1%} of the variance"
    if outcome.own_fit:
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
    leader = f"{outcome.checked.columns.side.get('id', 'Row')} {first}" if str(first).isdigit() else str(first)
    tied = int((outcome.ranking.frame["rank"] == 1).sum()) - 1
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
        ],
        "target": notes.about_prediction(own.cv, outcome.spectrum.shares) if own.cv else [],
        "ranking": [about_rank],
    }


def of_comparison(
    checked: Checked, problem: Problem, limits: Limits, entries: list[Entry], reasons: dict[str, str]
) -> Summary:
    methods = sorted((entry.facts for entry in entries), key=lambda method: -method["score"])
    recommended, verdict = recommend(methods)
    summary: Summary = of_table(checked) | {"verdict": verdict, "recommended": recommended, "methods": methods}
    summary["not_applicable"] = {method: reason for method, reason in reasons.items() if reason}
    summary["notes"] += problem.notes
    if not problem.contest.target:
        summary["notes"].append(
            f"Reconstruction only improves with k, so no method may keep more than {limits.overall}; set that with --k."
        )
    if len(problem.contest.values) < checked.rows and not checked.features.is_complete:
        summary["notes"].append(
            f"The methods were fitted and scored on a seeded sample of {count(len(problem.contest.values), 'row')}."
        )
    if slow := [method["name"] for method in methods if method["budget_reached"]]:
        summary["notes"].append(f"The time budget stopped {listing(slow)} early; --budget gives more seconds.")
    return dict(plain(summary))
