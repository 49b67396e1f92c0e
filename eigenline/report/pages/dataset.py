"""The page of one data set: what broke, what it looked like before, and what to do."""

from collections.abc import Mapping, Sequence

import numpy as np
from attrs import frozen

from eigenline.formats.ledger import IncidentEntry, Ledger, NightEntry
from eigenline.report.pages.overview import DataSetStatus, Links
from eigenline.report.pages.sparklines import Sparkline, Unit, sparkline
from eigenline.report.pages.templating import templates
from eigenline.report.sentences.remedies import NEXT_STEPS
from eigenline.sources.files.batch_names import common_sender
from eigenline.watch.incidents import Finding
from eigenline.watch.memory import Memory
from eigenline.watch.metrics import METRICS

_RECENT_NIGHTS, _TREND_NIGHTS = 45, 120
_MOST_CHARTS, _MOST_CLOSED, _MOST_COLUMNS = 6, 30, 1000
# What a metric measures, where its name does not say so.
_MEASURED = {
    "sent before": "Rows that an earlier night had",
    "copies": "Rows that have a copy",
    "near copies": "Rows that repeat another but for {level}",
    "few rows": "Rows",
    "many rows": "Rows",
    "hours": "The hour at which the rows {level}",
    "column gone": "whether it is there",
    "column new": "whether it is there",
    "fewer gaps": "gaps",
    "run": "the longest run of one value",
    "heap": "rows with its commonest value",
    "new values": "rows with a new value",
    "gone values": "usual values that are absent",
    "share": "rows in which it is {level}",
    "level": "typical value",
    "jump": "the step from the night before",
    "digits": "decimals",
    "one list": "rows with its commonest list",
    "strange": "how unfamiliar its rows are",
    "crowded": "how far its rows crowd into one kind",
    "worst key": "how far out its furthest row is",
    "own key": "correlation with the same rows' past",
    "fit": "correlation with the other columns",
    "residual": "distance from what the other columns predict",
    "creep": "Distance from the reference",
    "worst row": "How far out the furthest row is",
    "worst run": "How far out the furthest run of rows is",
    "peaks together": "How far out several columns are at once",
    "flagged rows": "Flagged rows",
}
_CLOSED = {"ended": "Ended", "absorbed": "Lasted, and is now normal", "accepted": "Accepted"}


@frozen
class IdHistory:
    """One id's score and rank, by the place of each night that has it."""

    id: str
    by_night: Mapping[int, tuple[float, int]]


@frozen
class Details:
    """All that is read for the page."""

    status: DataSetStatus
    ledger: Ledger
    series: int  # whose columns and nights are drawn
    memories: Mapping[int, Memory]  # by series
    muted: Sequence[str]
    to_promote: Sequence[int]  # the nights that `promote` would take
    id_column: str
    id_history: IdHistory | None


@frozen
class Chart:
    """A titled sparkline. Its drawing is None if no night has a value."""

    title: str
    drawing: Sparkline | None


@frozen
class OpenIncident:
    """An open incident as the page shows it, with what to do and the charts of its metrics."""

    incident: IncidentEntry
    next_step: str
    charts: Sequence[Chart]
    report: NightEntry  # the latest that has it


@frozen
class Column:
    """One line of the page's table of columns."""

    name: str
    level: Sparkline | None
    gaps: Sparkline | None
    is_muted: bool
    incidents: Sequence[int]  # that are open


def render(details: Details, links: Links, token: str, done: Sequence[str] = (), refused: str = "") -> str:
    """Return the page. ``token`` goes into its forms, and ``done`` or ``refused`` tells of the last one sent."""
    ledger = details.ledger
    nights = [night for night in ledger.standing.values() if night.series == details.series]
    closed = sorted((old for old in ledger.incidents if old.state != "open"), key=lambda old: -old.last_night)
    columns = _columns(details)
    return templates.get_template("dataset.html").render(
        page=details,
        each=details.status,
        links=links,
        token=token,
        done=done,
        refused=refused,
        open_incidents=[_open_incident(incident, details) for incident in ledger.open_incidents],
        closed=[(old, _CLOSED[old.state], ledger.nights[old.last_night - 1]) for old in closed[:_MOST_CLOSED]],
        senders=_senders(ledger),
        trends=_trends(nights[-_TREND_NIGHTS:]),
        of_the_id=_of_the_id(details.id_history, nights) if details.id_history else [],
        columns=columns[:_MOST_COLUMNS],
        more_columns=max(len(columns) - _MOST_COLUMNS, 0),
    )


def _senders(ledger: Ledger) -> dict[int, str]:
    """Return each series' name, or nothing if there is only one."""
    sources: dict[int, list[str]] = {}
    for period in ledger.periods:
        sources.setdefault(period.series, []).extend(period.seen)
    return {series: common_sender(names) for series, names in sorted(sources.items())} if len(sources) > 1 else {}


def _open_incident(incident: IncidentEntry, details: Details) -> OpenIncident:
    memory = details.memories[incident.series]
    parts = [part for part in memory.incidents if part.id == incident.id and part.is_open]
    charts = [_chart_of(part.finding, part.periods, memory) for part in parts[:_MOST_CHARTS]]
    last_night = details.ledger.nights[incident.last_night - 1]
    return OpenIncident(incident, NEXT_STEPS[incident.remedy], charts, last_night)


def _chart_of(finding: Finding, periods: Sequence[str], memory: Memory) -> Chart:
    """Return the metric that alarmed, over the band that was expected of it."""
    (name, column, level), recent = finding.key, slice(-_RECENT_NIGHTS, None)
    unit: Unit = "share" if METRICS[name].scale.is_a_share else "number"
    readings = memory.history(finding.key)[recent]
    names = [night.arrival.date or night.arrival.name for night in memory.nights[recent]]
    title = ": ".join(filter(None, [column, _MEASURED.get(name, name).format(level=level)]))
    return Chart(title, sparkline(readings[:, 0], unit, names, readings[:, 1:], memory.during(periods)[recent]))


def _trends(nights: Sequence[NightEntry]) -> list[Chart]:
    """Return the charts of the nights' rows, k, PC1's share and distance from the reference."""
    names, alarms = [night.date or night.batch for night in nights], np.array([n.status == "alarm" for n in nights])
    figures: dict[str, tuple[str, Unit]] = {
        "Rows": ("rows", "number"),
        "Patterns that the night alone would keep (k)": ("own_k", "number"),
        "Share of the variation in its strongest pattern (PC1)": ("first_share", "share"),
        "Distance from the reference: the furthest column, in standard deviations": ("distance", "number"),
    }
    return [
        Chart(title, sparkline(np.array([getattr(night, field) for night in nights], float), unit, names, None, alarms))
        for title, (field, unit) in figures.items()
    ]


def _of_the_id(history: IdHistory, nights: Sequence[NightEntry]) -> list[Chart]:
    found = np.array([history.by_night.get(night.place, (np.nan, np.nan)) for night in nights], float).reshape(-1, 2)
    names = [night.date or night.batch for night in nights]
    charts = [
        Chart("Score", sparkline(found[:, 0], "number", names)),
        Chart("Rank", sparkline(found[:, 1], "rank", names)),
    ]
    return [chart for chart in charts if chart.drawing]


def _columns(details: Details) -> list[Column]:
    """Return every column that recent nights had, those with an open incident first."""
    memory, recent = details.memories[details.series], slice(-_RECENT_NIGHTS, None)
    names = list(
        dict.fromkeys([*(name for night in memory.nights[recent][::-1] for name in night.names), *details.muted])
    )
    levels, gaps = (memory.statistics(names)[statistic][recent] for statistic in ("level", "gaps"))
    columns = []
    for at, name in enumerate(names):
        of_column = [incident for incident in memory.incidents if name in incident.finding.columns and incident.id]
        marked = (
            memory.during({period for incident in of_column for period in incident.periods})[recent]
            if of_column
            else None
        )
        level, gap = sparkline(levels[:, at], marked=marked), sparkline(gaps[:, at], "share", marked=marked)
        still_open = [listed.id for listed in details.ledger.open_incidents if name in listed.columns]
        columns.append(Column(name, level, gap, name in details.muted, still_open))
    return sorted(columns, key=lambda column: not column.incidents)
