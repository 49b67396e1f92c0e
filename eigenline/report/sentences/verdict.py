"""The one sentence that sums up a batch, and the summary's section on its rows."""

from eigenline.core.outliers.detector import STATISTICS
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.monitor.episodes import Episode
from eigenline.pipeline.score.naming import Naming
from eigenline.report import Section
from eigenline.report.sentences import alarms


def sentence(analysis: Analysis) -> str:
    """Return the verdict: what changed and which rows were flagged, as clauses joined by semicolons."""
    if analysis.night:
        return alarms.night_sentence(analysis.night)
    found, drift = analysis.monitoring, analysis.monitoring.drift
    on_rows = alarms.about_rows(found.rows, found.findings, analysis.model.monitor.rate, Naming(analysis.checked).dated)
    if drift is None:
        return on_rows
    clauses = [*alarms.about_columns(found.findings), on_rows]
    if not drift["structure_changed"]:
        clauses.append(
            "too few rows to judge the structure" if drift["structure_changed"] is None else "structure unchanged"
        )
    # Odd rows change k by themselves, and rows that are only scored have the model's.
    if drift["k_changed"] and not drift["rows_unusual"] and not analysis.only_applies:
        clauses.append(f"k would be {analysis.choice.k}, not {analysis.model.k}")
    return "; ".join(clauses)


def alarm_section(analysis: Analysis) -> Section:
    """Return the summary's ``alarm_columns``, ``incidents`` and ``broken_features``."""
    columns = [name for finding in analysis.monitoring.findings for name in finding.columns]
    incidents = alarms.incidents(analysis.night) if analysis.night else []
    lasting = [old.finding for old in analysis.night.verdict.incidents if old.is_open] if analysis.night else []
    broken = {
        name
        for found in (*analysis.monitoring.findings, *lasting)
        if found.fault.is_broken_data
        for name in found.columns
    }
    return {
        "alarm_columns": list(dict.fromkeys(columns)),
        "incidents": incidents,
        "broken_features": [name for name in analysis.model.columns.names if name in broken],
    }


def monitoring_section(analysis: Analysis) -> Section:
    """Return the summary's ``monitoring``: the flagged rows, their limits, blamed columns and episodes."""
    rows, monitor, dated = analysis.monitoring.rows, analysis.model.monitor, Naming(analysis.checked).dated
    by_the_watch = analysis.night and analysis.night.blame
    rate = analysis.settings.false_alarm_rate if by_the_watch else monitor.rate
    statistics = ["T2", STATISTICS[monitor.watched]] if monitor.detector.has_residual_space else ["T2"]

    def described(episode: Episode) -> Section:
        ends = {
            "from": alarms.when(episode.start, rows.times, dated),
            "to": alarms.when(episode.end, rows.times, dated),
        }
        named = {"id": episode.id} if rows.times is None else {}
        return {
            "rows": episode.rows,
            **ends,
            "blamed": alarms.blamed(episode.blame),
            "severity": episode.severity,
            **named,
        }

    return {
        "flagged": rows.blamed.total(),
        "expected": rate * rows.count,
        "false_alarm_rate": rate,
        "limits": dict(zip(STATISTICS, monitor.limits, strict=True)),
        "limits_from": "recent nights" if by_the_watch else monitor.method,
        "flags_on": ["distance from recent nights"] if by_the_watch else statistics,
        "set_aside": monitor.set_aside,
        "blamed": {alarms.blamed(blame): count for blame, count in rows.blamed.most_common(12)},
        "worst": rows.worst and described(rows.worst),
        "episodes": list(map(described, rows.episodes)),
    }
