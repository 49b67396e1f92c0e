"""What the diagnostic found, and what a transform made of the rows, in plain sentences."""

from collections.abc import Iterator
from typing import Any, assert_never

import numpy as np

from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.fit.diagnosis import ROBUST, Artefact, Cause, diagnose
from eigenline.pipeline.score.naming import Naming
from eigenline.prepare.times import time_column
from eigenline.sources.columns.names import folded
from eigenline.words import listing

_NAMED_ROWS = 3
_WHAT_IT_TAKES = {
    "diff": "the changes from row to row",
    "return": "the returns from row to row",
    "counts": "each row's mix, whatever its size",
    "log": "logarithms",
    ROBUST: "the components of the bulk of the rows",
}


def section(analysis: Analysis) -> dict[str, Any] | None:
    """Return the summary's ``artefact``: None, unless a leading component of this table's own fit is one."""
    if not analysis.own_fit:
        return None
    sample = analysis.checked.stats.sample
    if analysis.preparation.robust:  # the other rows made no component
        sample = sample.take(np.flatnonzero(np.isin(sample.position, analysis.features.sample.position)))
    if not (found := diagnose(analysis.model, sample)):
        return None
    naming = Naming(analysis.checked)
    prefix = "" if "id" in found.rows.side or naming.by_date else "row "
    leaders = list(dict.fromkeys(f"{prefix}{label}" for label in naming.labels(found.rows)[:_NAMED_ROWS].to_pylist()))
    option = found.remedy and ("--robust" if found.remedy == ROBUST else f"--transform {found.remedy}")
    return {
        "cause": found.cause.value,
        "component": f"PC{found.component + 1}",
        "share": found.share,
        "rows": len(found.rows),
        "leaders": leaders,
        "remedy": option,
        "share_after": found.share_after,
        "sentences": [_finding(analysis, found, leaders), _advice(found, option)],
    }


def _finding(analysis: Analysis, found: Artefact, leaders: list[str]) -> str:
    name, share, size = f"PC{found.component + 1}", f"{found.share:.0%}", len(found.rows)
    among = f"the {found.sampled:,}" + ("" if analysis.features.is_complete else " sampled")
    who = listing(leaders) if size <= _NAMED_ROWS else f"led by {listing(leaders)}"
    rows = f"{size:,} of {among} rows ({who}) {'makes' if size == 1 else 'make'} {share} of it"
    match found.cause:
        case Cause.TIME:
            return (
                f"{name} is mostly the passing of time: a slow curve over {time_column(analysis.model.columns)} "
                f"explains {share} of it. Columns that drift look related, whether or not they are."
            )
        case Cause.TOTAL:
            return f"{name} is mostly the size of a row: the total of its counts explains {share} of it."
        case Cause.SKEW:
            return f"{name} rests on the largest values of skewed columns: {rows}."
        case Cause.FEW_ROWS:
            return f"{name} describes a few rows, and not the table: {rows}."
        case Cause.GROUP:
            return f"{name} mostly sets one group apart from the rest: {rows}."
    assert_never(found.cause)


def _advice(found: Artefact, option: str | None) -> str:
    if not found.remedy:
        look = " Check whether those rows belong in the table." if len(found.rows) else ""
        return f"No option was found that cures this.{look}"
    result = "no group stands apart" if found.cause is Cause.GROUP else f"that share falls to {found.share_after:.0%}"
    return f"Pass {option} for {_WHAT_IT_TAKES[found.remedy]}: tried on these rows, {result}."


def notes(analysis: Analysis) -> Iterator[str]:
    """Yield what ``auto`` chose or that the rows are changes, and what became of a series' first row."""
    columns, first_rows = analysis.checked.columns, analysis.checked.table.first_rows
    if "auto" in analysis.settings.transform and analysis.own_fit:
        named = {folded(text.rpartition("=")[0]) for text in analysis.settings.transform}
        kinds = {**columns.transforms, **columns.changes}.items()
        chosen = next((kind for name, kind in kinds if kind in _WHAT_IT_TAKES and folded(name) not in named), None)
        yield (
            f"--transform auto chose {chosen}: {_WHAT_IT_TAKES[chosen]}." if chosen else "--transform auto chose none."
        )
    elif columns.changes:
        taken = listing(_WHAT_IT_TAKES[kind] for kind in dict.fromkeys(columns.changes.values()))
        yield f"The model reads {taken} of {listing(columns.as_given(columns.changes), 3)}, and not their values."
    if first_rows:
        whose = f"each id's first row ({first_rows:,} in all)" if columns.is_panel else "the first row"
        yield f"With no row before it, {whose} has no change. It shapes nothing, and is scored as a row of gaps."
