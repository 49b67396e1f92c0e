"""The one sentence that sums up a batch."""

from collections.abc import Iterator
from typing import Any

from eigenline.core.monitoring.alarms import CALIBRATION_NIGHTS, Changes
from eigenline.words import count, listing

Section = dict[str, Any]  # of the summary
_NAMED = 3


def sentence(drift: Section, on_rows: str, own_and_reference_k: tuple[int, int]) -> str:
    clauses = [*_about_columns(drift), on_rows, _about_structure(drift)]
    if drift["k_changed"] and not drift["rows_unusual"]:  # odd rows change k by themselves
        clauses.append("k would be {}, not {}".format(*own_and_reference_k))
    if drift["calibrating"]:
        clauses.append(f"still calibrating ({drift['normal_nights']} of {CALIBRATION_NIGHTS} normal nights)")
    return "; ".join(clauses)


def _about_columns(drift: Section) -> Iterator[str]:
    if drift["stuck"]:
        yield f"{listing(drift['stuck'], _NAMED)} stuck"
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


def about_rows(monitoring: Section, rows: int, unusual: bool, story: Section | None = None) -> str:
    flagged = monitoring["flagged"]
    if not flagged:
        return "no row flagged"
    if story and monitoring["episodes"]:
        return f"{count(story['rows'], 'row')}, {_span(story['from'], story['to'])}, {story['blamed']}"
    if story:  # with no time column, the rows go by their numbers
        name = f" ({story['id']})" if story["rows"] == 1 and story["id"] not in ("", story["from"]) else ""
        return f"row{'s' * (story['rows'] > 1)} {_span(story['from'], story['to'])}{name}, {story['blamed']}"
    expected = "under 1" if monitoring["expected"] < 1 else f"{monitoring['expected']:,.0f}"
    counts = f"{flagged:,} of {count(rows, 'row')} flagged ({expected} expected)"
    lead, times = next(iter(monitoring["blamed"].items()))
    if times == flagged:
        return f"{counts}, {lead}"
    return f"{counts}, most often {lead}" if unusual else counts


def main_episode(monitoring: Section, changes: Changes) -> Section | None:
    """The run of rows that is the reason for the alarm, unless it is one of many in a night full of flags."""
    if not changes.rows:
        return None
    large = (each for each in monitoring["episodes"][:1] if each["rows"] >= monitoring["flagged"] / 5)
    return next(large, None) if changes.too_many else monitoring["worst"]


def _span(start: str, end: str) -> str:
    day, _, clock = end.rpartition(" ")
    if start == end:
        return start
    return f"{start}-{clock}" if ":" in clock and start.startswith(day) else f"{start} to {end}"
