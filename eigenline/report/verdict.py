"""The one sentence that sums up a batch, and the summary's section on its rows."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from eigenline.core.monitoring.alarms import CALIBRATION_NIGHTS
from eigenline.core.monitoring.detector import STATISTICS
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.naming import Naming
from eigenline.pipeline.watching import Blame, Episode
from eigenline.words import count, listing

Section = dict[str, Any]  # of the summary
_NAMED = 3


def sentence(analysis: Analysis) -> str:
    drift = analysis.monitoring.drift
    if drift is None:
        return _about_rows(analysis, unusual=False)
    clauses = [*_about_columns(drift), _about_rows(analysis, drift["rows_unusual"]), _about_structure(drift)]
    if drift["k_changed"] and not drift["rows_unusual"]:  # odd rows change k by themselves
        clauses.append(f"k would be {analysis.choice.k}, not {analysis.model.k}")
    if drift["calibrating"]:
        clauses.append(f"still calibrating ({drift['normal_nights']} of {CALIBRATION_NIGHTS} normal nights)")
    return "; ".join(clauses)


def monitoring_section(analysis: Analysis) -> Section:
    found, monitor = analysis.monitoring, analysis.model.monitor

    def described(episode: Episode) -> Section:
        ends = {"from": _when(analysis, episode.start), "to": _when(analysis, episode.end)}
        named = {"id": episode.id} if found.times is None else {}
        return {"rows": episode.rows, **ends, "blamed": _blamed(episode.blame), "severity": episode.severity, **named}

    return {
        "flagged": found.blamed.total(),
        "expected": monitor.rate * len(found.severity),
        "false_alarm_rate": monitor.rate,
        "limits": dict(zip(STATISTICS, monitor.limits, strict=True)),
        "limits_from": monitor.method,
        "flags_on": ["T2", STATISTICS[monitor.watched]] if monitor.detector.has_residual_space else ["T2"],
        "set_aside": monitor.set_aside,
        "blamed": {_blamed(blame): rows for blame, rows in found.blamed.most_common(12)},
        "worst": found.worst_episode and described(found.worst_episode),
        "episodes": list(map(described, found.episodes)),
    }


def _about_columns(drift: Section) -> Iterator[str]:
    if drift["stuck"]:
        part = f" for {drift['stuck_share']:.0%} of the rows" if drift["stuck_share"] < 0.995 else ""
        yield f"{listing(drift['stuck'], _NAMED)} stuck{part}"
    if gaps := drift["gaps"]:
        yield f"{listing(gaps, _NAMED)} missing in {'up to ' * (len(gaps) > 1)}{max(gaps.values()):.0%} of the rows"
    if drift["constants_moved"]:
        yield f"{listing(drift['constants_moved'], _NAMED)} moved after being constant"
    if shifts := drift["mean_shifts"].items():
        yield listing(
            (f"{name} {'up' if size > 0 else 'down'} {abs(round(size, 1)):.4g}σ" for name, size in shifts), _NAMED
        )
    if ratios := drift["scale_ratios"].items():
        yield listing((f"{name} {ratio:.3g} times as variable" for name, ratio in ratios), _NAMED)


def _about_structure(drift: Section) -> str:
    if drift["structure_changed"]:
        return f"structure changed around {listing(drift['structure_columns'], _NAMED)}"
    return "too few rows to judge the structure" if drift["structure_changed"] is None else "structure unchanged"


def _about_rows(analysis: Analysis, unusual: bool) -> str:
    found, rows = analysis.monitoring, analysis.checked.rows
    if not (flagged := found.blamed.total()):
        return "no row flagged"
    if found.stories:
        return "; ".join(_told(analysis, story) for story in found.stories)
    expected = analysis.model.monitor.rate * rows
    counts = (
        f"{flagged:,} of {count(rows, 'row')} flagged ({'under 1' if expected < 1 else f'{expected:,.0f}'} expected)"
    )
    ((lead, times),) = found.blamed.most_common(1)
    if times == flagged:
        return f"{counts}, {_blamed(lead)}"
    return f"{counts}, most often {_blamed(lead)}" if unusual else counts


def _blamed(blame: Blame) -> str:
    if blame.level:
        return f"{blame.column} {'is' if blame.high else 'is not'} {blame.level}"
    return f"{blame.column} {'high' if blame.high else 'low'}"


def _told(analysis: Analysis, story: Episode) -> str:
    start, end = _when(analysis, story.start), _when(analysis, story.end)
    span = start if start == end else f"{start} to {end}"
    if start != end and (clock := _formats(analysis)[1]) and story.start // 86400 == story.end // 86400:
        span = f"{start}-{datetime.fromtimestamp(story.end, UTC):{clock}}"
    if analysis.monitoring.times is not None:
        return f"{count(story.rows, 'row')}, {span}, {_blamed(story.blame)}"
    name = f" ({story.id})" if story.rows == 1 and story.id not in ("", span) else ""
    return f"row{'s' * (story.rows > 1)} {span}{name}, {_blamed(story.blame)}"


def _when(analysis: Analysis, moment: float) -> str:
    pattern = " ".join(filter(None, _formats(analysis)))
    return datetime.fromtimestamp(moment, UTC).strftime(pattern) if pattern else f"{moment:.12g}"


def _formats(analysis: Analysis) -> tuple[str, str]:
    """Of the day and of the clock, each as short as the table's times allow, and empty where it is not needed."""
    times = analysis.checked.stats.sample.beside("time") if Naming(analysis.checked).dated else None
    if times is None or not (times % 86400).any():
        return "" if times is None else "%Y-%m-%d", ""
    return "" if times[0] // 86400 == times[-1] // 86400 else "%Y-%m-%d", "%H:%M:%S" if (times % 60).any() else "%H:%M"
