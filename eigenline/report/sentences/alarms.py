"""What the watch found, in words: a night's verdict, and its incidents."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import numpy as np

from eigenline.core import Array
from eigenline.pipeline.monitor.episodes import Blame, Episode, FlaggedRows, stories
from eigenline.pipeline.monitor.nights import WatchedNight
from eigenline.report.sentences.remedies import NEXT_STEPS, REMEDY_OF
from eigenline.watch.incidents import Finding, Incident
from eigenline.watch.metrics import METRICS
from eigenline.watch.tuning import SETTLED
from eigenline.words import count, listing

_NAMED = 3
# The causes that `watch.details` names where it is sure. Every other sentence stands in its metric's row.
_CAUSES = {
    "swapped": "{column} swapped",
    "unit": "{column} at {times} its usual size, as if its unit changed",
    "segment": "{names}: {column} {figure_value}, usually {usual_figure_value}",
}


def night_sentence(night: WatchedNight) -> str:
    """Return a night's verdict, which is the same in `nightly`, `replay` and `Watch`."""
    examined, findings = night.examined, night.verdict.findings
    clauses = ["the watch starts with this night"]
    if night.earlier_nights:
        on_rows = about_rows(night.rows, findings, examined.options.rate, night.batch.dated)
        clauses = [*about_columns(findings, examined.night.usual.counters), on_rows]
        if all(finding.kind == "episode" for finding in findings):
            clauses.append("structure unchanged")
    elif night.verdict.memory.uncut:
        clauses = [f"the watch starts with {count(len(night.verdict.memory.nights), 'day')} of this batch"]
    if examined.is_holiday:
        clauses.append("a public holiday")
    if examined.replaced:
        clauses.append(f"replaces what was sent for {examined.replaced.arrival.name}")
    earlier = [incident for incident in incidents(night) if not incident["new"]]
    for state, words in (("open", "still open"), ("ended", "ended"), ("absorbed", "now taken as normal")):
        if told := [
            f"{incident['what']} (since {incident['since']})" for incident in earlier if incident["state"] == state
        ]:
            clauses.append(f"{words}: {listing(told, _NAMED)}")
    if 0 < night.earlier_nights < SETTLED:
        clauses.append(f"still calibrating ({night.earlier_nights} of {SETTLED} nights)")
    return "; ".join(clauses)


def night_record(night: WatchedNight) -> dict[str, Any]:
    """Return a night as `replay --json` lists it."""
    return {
        "night": night.examined.night.arrival.name,
        "status": night.verdict.status,
        "columns": night.verdict.columns,
        "verdict": night_sentence(night),
        "rows": night.batch.rows,
        "flagged": night.rows.blamed.total(),
        "incidents": incidents(night),
    }


def incidents(night: WatchedNight) -> list[dict[str, Any]]:
    """Return the incidents that a night has or closes, as in summary.json."""
    return described(night.verdict.incidents, night.verdict.findings, night.examined.night.usual.counters)


def described(
    found: Iterable[Incident], new: Sequence[Finding] = (), counters: Collection[str] = ()
) -> list[dict[str, Any]]:
    """Return one entry for each id. An incident is open while any of its columns is."""
    entries = []
    for number, group in groupby(sorted(found, key=lambda part: part.id), lambda part: part.id):
        parts = list(group)
        parts = [part for part in parts if part.is_open] or parts
        findings, first = [part.finding for part in parts], parts[0]
        entries.append(
            {
                "id": number,
                "kind": first.finding.kind,
                "columns": list(dict.fromkeys(name for finding in findings for name in finding.columns)),
                "since": first.since,
                "state": str(max(part.state for part in parts)),
                "nights": len(first.periods),
                "new": any(first.finding is finding for finding in new),
                "what": _clause(findings, counters),
                "remedy": REMEDY_OF[first.finding.fault],
                "next": NEXT_STEPS[REMEDY_OF[first.finding.fault]] if first.is_open else "",
            }
        )
    return entries


def about_columns(findings: Sequence[Finding], counters: Collection[str] = ()) -> list[str]:
    """Return a clause for each kind of finding but an episode."""
    kinds = dict.fromkeys(finding.kind for finding in findings if finding.kind != "episode")
    return [_clause([finding for finding in findings if finding.kind == kind], counters) for kind in kinds]


def _clause(alike: Sequence[Finding], counters: Collection[str] = ()) -> str:
    """Return one clause for findings of one kind. Columns of which the same is said share their words."""
    by_words: dict[str, list[Finding]] = {}
    for finding in alike:
        by_words.setdefault(_worded(finding, ""), []).append(finding)
    phrases = []
    for findings in by_words.values():
        names = dict.fromkeys(name for finding in findings for name in finding.columns)
        columns = (f"the increment of {name}" if name in counters else name for name in names)
        phrases.append(_worded(findings[0], listing(columns, _NAMED)))
    return listing(phrases, _NAMED)


def _worded(finding: Finding, column: str) -> str:
    """Return a finding's sentence, filled in."""
    if finding.words:
        return finding.words
    if finding.kind == "empty" and finding.observed == 1:
        return f"{column} empty"
    figure, usual_figure, *_ = (*finding.figures, np.nan, np.nan)
    change = finding.observed - finding.usual
    moved = f"{'up' if finding.sigmas > 0 else 'down'} {_number(abs(round(finding.sigmas, 1)))}σ"
    return _CAUSES.get(finding.kind, METRICS[finding.key[0]].sentence).format(
        column=column,
        level=finding.key[2],
        names=listing(finding.names, _NAMED) or "the other columns",
        observed=finding.observed,
        usual=finding.usual,
        value=_number(finding.observed),
        usual_value=_number(finding.usual),
        ratio=finding.observed / finding.usual if finding.usual else np.nan,
        change=_number(float(f"{abs(change):.2g}")),
        higher_or_lower="higher" if change > 0 else "lower",
        earlier_or_later="later" if change > 0 else "earlier",
        moved=moved if finding.sigmas else "moved after being constant",
        figure=figure,
        figure_value=_number(figure),
        usual_figure_value=_number(usual_figure),
        times=f"{_rounded(figure)} times" if figure >= 1 else f"1/{_rounded(1 / max(figure, 1e-300))} of",
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:z.4g}"


def _rounded(factor: float) -> str:
    return _number(float(f"{factor:.2g}"))


def about_rows(rows: FlaggedRows, findings: Iterable[Finding], rate: float, dated: bool) -> str:
    """Return the clause on the flagged rows: the run that is behind an alarm, or else their number."""
    episodes = [finding for finding in findings if finding.kind == "episode"]
    if episodes and (told := stories(rows, episodes[0].columns)):
        return "; ".join(_told(story, rows.times, dated) for story in told)
    counts, flagged, expected = "no row flagged", rows.blamed.total(), rate * rows.count
    if flagged:
        counts = f"{flagged:,} of {count(rows.count, 'row')} flagged"
        counts += f" ({'under 1' if expected < 1 else f'{expected:,.0f}'} expected)"
        ((lead, times),) = rows.blamed.most_common(1)
        counts += f", {blamed(lead)}" if times == flagged else f", most often {blamed(lead)}" if episodes else ""
    return "; ".join([_clause(episodes), counts]) if episodes and not flagged else counts


def blamed(blame: Blame) -> str:
    """Return a blame in words, such as "pressure high" or "site is not north"."""
    if blame.high is None:
        return f"{blame.column} unusual"
    if blame.level:
        return f"{blame.column} {'is' if blame.high else 'is not'} {blame.level}"
    return f"{blame.column} {'high' if blame.high else 'low'}"


def _told(story: Episode, times: Array | None, dated: bool) -> str:
    start, end = when(story.start, times, dated), when(story.end, times, dated)
    span = start if start == end else f"{start} to {end}"
    if start != end and (clock := _formats(times, dated)[1]) and story.start // 86400 == story.end // 86400:
        span = f"{start}-{datetime.fromtimestamp(story.end, UTC):{clock}}"
    if times is not None:
        return f"{count(story.rows, 'row')}, {span}, {blamed(story.blame)}"
    name = f" ({story.id})" if story.rows == 1 and story.id not in ("", span) else ""
    return f"{'rows' if story.rows > 1 else 'row'} {span}{name}, {blamed(story.blame)}"


def when(moment: float, times: Array | None, dated: bool) -> str:
    """Return a row's time as text, as short as the table's times allow; or its number if there are no dates."""
    pattern = " ".join(filter(None, _formats(times, dated)))
    return datetime.fromtimestamp(moment, UTC).strftime(pattern) if pattern else f"{moment:.12g}"


def _formats(times: Array | None, dated: bool) -> tuple[str, str]:
    """Return the formats of the day and of the clock, each as short as the times allow, or empty if not needed."""
    if times is None or not dated:
        return "", ""
    some = times[:: max(len(times) // 1000, 1)]
    if not (some % 86400).any():
        return "%Y-%m-%d", ""
    return "" if times[0] // 86400 == times[-1] // 86400 else "%Y-%m-%d", "%H:%M:%S" if (some % 60).any() else "%H:%M"
