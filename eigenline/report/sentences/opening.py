"""The first words of a report, for a reader who has never heard of an eigenvalue."""

from typing import Any

from eigenline.pipeline.analysis import Analysis
from eigenline.words import count, listing


def sentences(analysis: Analysis, summary: dict[str, Any]) -> list[str]:
    """Return the plain answer to the question that was asked. A ranking's and the segments' own are plain already."""
    if summary["question"] == "verdict":
        return [_about_a_batch(analysis, summary)]
    if summary["question"] == "prediction":
        return _about_a_target(summary["cv"])
    return _about_patterns(analysis) if summary["question"] == "structure" else []


def about_broken(features: list[str]) -> str:
    """Return the warning on the scores of a table with these broken features."""
    verb = "are" if len(features) > 1 else "is"
    return f"{listing(features)} {verb} broken, so these scores and ranks are affected. Do not rely on them."


def _about_a_batch(analysis: Analysis, summary: dict[str, Any]) -> str:
    """Return the sentence on whether a night or an applied table is like its past."""
    if summary["broken_features"]:
        return about_broken(summary["broken_features"])
    what, usual = (
        ("This night", "the nights before it") if analysis.night else ("This table", "the one that was fitted")
    )
    if summary["status"] == "alarm":
        return f"{what} differs from {usual}."
    if any(incident["state"] == "open" for incident in summary["incidents"]):
        return "Nothing new, but an earlier problem goes on."
    if analysis.night and not analysis.night.earlier_nights:
        return "There are no earlier nights to compare this one with."
    return f"{what} looks like {usual}."


def _about_patterns(analysis: Analysis) -> list[str]:
    """Return the sentences on how many patterns were kept, and how much they explain."""
    model = analysis.model
    given = model.columns.as_given(model.columns.names)
    columns = given[0] if len(given) == 1 else f"these {count(len(given), 'column')}"
    share = model.spectrum.shares[: model.k].sum()
    verb = "explains" if model.k == 1 else "explain"
    names = {1: "It is called PC1", 2: "They are called PC1 and PC2"}.get(
        model.k, f"They are called PC1 to PC{model.k}"
    )
    said = [f"{count(model.k, 'pattern')} {verb} {share:.0%} of the variation in {columns}."]
    if (auto := analysis.choice.answers.get("auto")) and auto.k == 0:
        said.insert(0, "These columns share no pattern beyond what chance would give.")
    if weaker := model.spectrum.rank - model.k:
        return [*said, f"{names}, and {count(weaker, 'weaker one is', 'weaker ones are')} left out."]
    return [*said, f"{names}."]


def _about_a_target(cv: dict[str, Any]) -> list[str]:
    if not cv["predictable"]:
        return [f"{cv['target']} cannot be predicted from these columns any better than by guessing."]
    companion = cv["companion"]
    score, guess = cv[f"nested_{companion}"], cv[f"dummy_{companion}"]
    how = f"explains {score:.0%} of its variation" if companion == "r2" else f"is right {score:.0%} of the time"
    against = "" if companion == "r2" else f", against {guess:.0%} for a guess"
    return [f"{cv['target']} can be predicted.", f"On rows that it had not seen, the model {how}{against}."]
