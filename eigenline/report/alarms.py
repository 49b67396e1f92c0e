"""What the watch found, in words: a night's verdict, and its incidents."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from attrs import evolve

from eigenline.core import Array
from eigenline.core.watch.findings import Finding, Kind
from eigenline.core.watch.incidents import ABSORBED_AFTER, Incident, State
from eigenline.core.watch.memory import SETTLED
from eigenline.pipeline.episodes import Blame, Episode, FlaggedRows, stories
from eigenline.pipeline.nights import WatchedNight
from eigenline.words import count, listing

_NAMED = 3


def night_sentence(night: WatchedNight) -> str:
    """The same in `nightly`, `replay` and `Watch`."""
    verdict, clauses = night.verdict, ["the watch starts with this night"]
    if night.earlier_nights:
        findings, dated = list(map(_naming(night), verdict.findings)), night.columns.dated
        clauses = [*about_columns(findings), about_rows(night.rows, findings, night.examined.rate, dated)]
        clauses += ["structure unchanged"] * all(finding.kind == Kind.EPISODE for finding in findings)
    if verdict.replaced:
        clauses.append(f"replaces what was sent for {verdict.replaced.name}")
    earlier = [each for each in incidents(night) if not each["new"]]
    for state, words in (("open", "still open"), ("ended", "ended"), ("absorbed", "now taken as normal")):
        if told := [f"{each['what']} (since {each['since']})" for each in earlier if each["state"] == state]:
            clauses.append(f"{words}: {listing(told, _NAMED)}")
    if 0 < night.earlier_nights < SETTLED:
        clauses.append(f"still calibrating ({night.earlier_nights} of {SETTLED} nights)")
    return "; ".join(clauses)


def night_record(night: WatchedNight) -> dict[str, Any]:
    """A night as `replay --json` lists it."""
    return {
        "night": night.examined.name,
        "status": night.verdict.status,
        "columns": night.alarm_columns,
        "verdict": night_sentence(night),
        "rows": len(night.severity),
        "flagged": night.rows.blamed.total(),
        "incidents": incidents(night),
    }


def incidents(night: WatchedNight) -> list[dict[str, Any]]:
    """Those that are open or closed tonight, as in summary.json. One is open while any of its columns is."""
    found = []
    for number, group in groupby(sorted(night.verdict.incidents, key=lambda each: each.id), lambda each: each.id):
        parts = list(group)
        parts = [each for each in parts if each.is_open] or parts
        findings, first = [_naming(night)(each.finding) for each in parts], parts[0]
        columns = [name for each in parts for name in night.named(each.finding).columns]
        found.append(
            {
                "id": number,
                "kind": str(first.finding.kind),
                "columns": list(dict.fromkeys(columns)),
                "since": first.since,
                "state": str(max(each.state for each in parts)),
                "nights": first.length,
                "new": first.finding in night.verdict.findings and first.nights == (night.examined.number,),
                "what": _clause(findings),
                "next": _what_next(first),
            }
        )
    return found


def _what_next(incident: Incident) -> str:
    if incident.state != State.OPEN:
        return ""
    if incident.is_broken_data:
        return "It stays open, and out of the baseline, until it ends or is accepted."
    return f"It is taken as normal if it lasts {ABSORBED_AFTER} nights."


def _naming(night: WatchedNight) -> Callable[[Finding], Finding]:
    """A change of share is told of a category's level, and all else of the category. A counter's is of its gains."""

    def told(finding: Finding) -> Finding:
        named = finding if finding.kind == Kind.LEVEL else night.named(finding)
        counters = night.columns.counters if finding.kind in (Kind.LEVEL, Kind.SPREAD, Kind.STUCK) else ()
        return evolve(named, columns=tuple(f"the increment of {c}" if c in counters else c for c in named.columns))

    return told


def about_columns(findings: Sequence[Finding]) -> list[str]:
    """A clause for each kind of finding but an episode."""
    kinds = dict.fromkeys(finding.kind for finding in findings if finding.kind != Kind.EPISODE)
    return [_clause([finding for finding in findings if finding.kind == kind]) for kind in kinds]


def _clause(alike: Sequence[Finding]) -> str:
    first = alike[0]
    names = listing(dict.fromkeys(name for finding in alike for name in finding.columns), _NAMED)
    most, up_to = max(finding.observed for finding in alike), "up to " * (len({f.observed for f in alike}) > 1)
    partners = listing(name for name in first.partners if name not in first.columns) or "the other columns"

    def each(words: Callable[[Finding], str]) -> str:
        return listing((f"{listing(finding.columns)} {words(finding)}" for finding in alike), _NAMED)

    match first.kind:
        case Kind.STALE:
            return "an earlier night's values again" + f", in {most:.0%} of the rows" * (most < 1)
        case Kind.REPEATED:
            return f"{most:.0%} of the rows repeat another"
        case Kind.SHORT | Kind.LONG:
            few = "too few" if first.kind == Kind.SHORT else "more"
            return f"{few} rows: {first.observed:,.0f}, against the usual {first.usual:,.0f}"
        case Kind.SWAPPED:
            return each(lambda _: "swapped")
        case Kind.UNIT:
            return each(lambda own: f"at {_times(own.observed / own.usual)} its usual size, as if its unit changed")
        case Kind.EMPTY:
            return f"{names} empty" if not up_to and most == 1 else f"{names} missing in {up_to}{most:.0%} of the rows"
        case Kind.STUCK:
            return f"{names} stuck" + f" for {up_to}{most:.0%} of the rows" * (most < 0.995)
        case Kind.MISJOINED:
            fits = "no longer fit their rows" if len(first.columns) > 1 else "no longer fits its rows"
            return f"{names} {fits}: the correlation with {partners} is {first.observed:.2f}, not {first.usual:.2f}"
        case Kind.UNSEEN:
            return f"{names} with new levels in {up_to}{most:.0%} of the rows"
        case Kind.LEVEL:
            return each(_level)
        case Kind.SPREAD:
            return each(lambda own: f"{own.observed / own.usual:.3g} times as variable")
        case Kind.RELATION:
            side = "higher" if first.sigmas > 0 else "lower"
            return f"structure changed around {names}, which is {abs(first.sigmas):.1f}σ {side} than {partners} predict"
        case Kind.LOOSENED:
            return f"structure changed around {names}" + f", which follows {partners} less closely" * bool(
                first.partners
            )
    return f"rows far out in {names}"


def _times(factor: float) -> str:
    return (
        f"{float(f'{factor:.2g}'):,.10g} times"
        if factor >= 1
        else f"1/{float(f'{1 / max(factor, 1e-300):.2g}'):,.10g} of"
    )


def _level(finding: Finding) -> str:
    figures = f"{finding.observed:.4g}, usually {finding.usual:.4g}"
    apart = f", out of line with {listing(finding.partners)}" * bool(finding.partners)
    if not finding.sigmas:
        return f"moved after being constant ({figures})"
    return f"{'up' if finding.sigmas > 0 else 'down'} {abs(round(finding.sigmas, 1)):.4g}σ ({figures}){apart}"


def about_rows(rows: FlaggedRows, findings: Iterable[Finding], rate: float, dated: bool) -> str:
    episodes = [finding for finding in findings if finding.kind == Kind.EPISODE]
    if episodes and (told := stories(rows, episodes[0].columns)):
        return "; ".join(_told(story, rows.times, dated) for story in told)
    counts, flagged, expected = "no row flagged", rows.blamed.total(), rate * rows.count
    if flagged:
        counts = f"{flagged:,} of {count(rows.count, 'row')} flagged"
        counts += f" ({'under 1' if expected < 1 else f'{expected:,.0f}'} expected)"
        ((lead, times),) = rows.blamed.most_common(1)
        counts += f", {blamed(lead)}" if times == flagged else f", most often {blamed(lead)}" * bool(episodes)
    return "; ".join([_clause(episodes), counts]) if episodes and not flagged else counts


def blamed(blame: Blame) -> str:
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
    return f"row{'s' * (story.rows > 1)} {span}{name}, {blamed(story.blame)}"


def when(moment: float, times: Array | None, dated: bool) -> str:
    pattern = " ".join(filter(None, _formats(times, dated)))
    return datetime.fromtimestamp(moment, UTC).strftime(pattern) if pattern else f"{moment:.12g}"


def _formats(times: Array | None, dated: bool) -> tuple[str, str]:
    """Of the day and of the clock, each as short as the table's times allow, and empty where it is not needed."""
    if times is None or not dated:
        return "", ""
    some = times[:: max(len(times) // 1000, 1)]
    if not (some % 86400).any():
        return "%Y-%m-%d", ""
    return "" if times[0] // 86400 == times[-1] // 86400 else "%Y-%m-%d", "%H:%M:%S" if (some % 60).any() else "%H:%M"
