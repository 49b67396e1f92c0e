"""The one sentence that sums up a batch."""

from collections.abc import Iterator, Sequence
from typing import Any

from eigenline.core.monitoring.alarms import CALIBRATION_NIGHTS, Changes
from eigenline.core.monitoring.limits import BURST_ROWS
from eigenline.words import count, listing

Section = dict[str, Any]  # of the summary
_NAMED = 3
_BEYOND_CHANCE = 4  # times the limit


def sentence(drift: Section, on_rows: str, own_and_reference_k: tuple[int, int]) -> str:
    clauses = [*_about_columns(drift), on_rows, _about_structure(drift)]
    if drift["k_changed"] and not drift["rows_unusual"]:  # odd rows change k by themselves
        clauses.append("k would be {}, not {}".format(*own_and_reference_k))
    if drift["calibrating"]:
        clauses.append(f"still calibrating ({drift['normal_nights']} of {CALIBRATION_NIGHTS} normal nights)")
    return "; ".join(clauses)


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


def about_rows(monitoring: Section, rows: int, unusual: bool, stories: Sequence[Section] = ()) -> str:
    flagged = monitoring["flagged"]
    if not flagged:
        return "no row flagged"
    if stories:
        return "; ".join(_told(story, timed=bool(monitoring["episodes"])) for story in stories)
    expected = "under 1" if monitoring["expected"] < 1 else f"{monitoring['expected']:,.0f}"
    counts = f"{flagged:,} of {count(rows, 'row')} flagged ({expected} expected)"
    lead, times = next(iter(monitoring["blamed"].items()))
    if times == flagged:
        return f"{counts}, {lead}"
    return f"{counts}, most often {lead}" if unusual else counts


def main_episodes(monitoring: Section, changes: Changes) -> list[Section]:
    """The run of rows behind the alarm, unless it is one of many in a night full of flags, and a second fault's."""
    gravest, worst = monitoring["episodes"][:_NAMED], [monitoring["worst"]] * changes.too_far
    large = [each for each in gravest[:1] if each["rows"] >= monitoring["flagged"] / 5]
    if not (first := large if changes.too_many else worst):
        return []
    bursts = [each for each in gravest if each["rows"] >= BURST_ROWS and each["severity"] > _BEYOND_CHANCE]
    return first + [each for each in worst + bursts if each["blamed"] != first[0]["blamed"]][:1]


def _told(story: Section, timed: bool) -> str:
    span = _span(story["from"], story["to"])
    if timed:
        return f"{count(story['rows'], 'row')}, {span}, {story['blamed']}"
    name = f" ({story['id']})" if story["rows"] == 1 and story["id"] not in ("", span) else ""
    return f"row{'s' * (story['rows'] > 1)} {span}{name}, {story['blamed']}"


def _span(start: str, end: str) -> str:
    day, _, clock = end.rpartition(" ")
    if start == end:
        return start
    return f"{start}-{clock}" if ":" in clock and start.startswith(day) else f"{start} to {end}"
