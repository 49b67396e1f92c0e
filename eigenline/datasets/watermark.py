"""The pending nights of a data set with `since`: the rows above its watermark, and the nights that gained late rows.

Each night has a span of the column's values, which the ledger commits with it. The watermark is the last one's end.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import evolve, frozen

from eigenline.core import AnyArray, Array
from eigenline.core.watch.profile import DAY
from eigenline.datasets import cuts
from eigenline.datasets.batch import Batch, Pending
from eigenline.datasets.inbox import settings_key
from eigenline.datasets.marked import Marked, Scale, marked
from eigenline.datasets.store import DataSetStore, key_of
from eigenline.errors import SetupError
from eigenline.formats.ledger import Ledger, Night, Span
from eigenline.formats.marks import read_marks
from eigenline.schemas.dataset import DataSet
from eigenline.sources.excerpts import Excerpt, fingerprint
from eigenline.sources.sql.database import Secrets
from eigenline.words import count, quoted

_IN_ORDER = 0.9  # of the rows, for the time column to say where a serial number is cut


@frozen(eq=False)
class _Wanted:
    """Rows that are to be a night."""

    cut: cuts.Cut
    earlier: Night | None = None  # the night that they were before
    note: str = ""


def pending(store: DataSetStore, dataset: DataSet, ledger: Ledger, secrets: Secrets) -> Pending:
    """Sets their rows aside in the store's scratch folder, and marks the rejected nights whose rows are gone."""
    nights = ledger.spans(dataset.since)
    if ledger.accepted and not nights and not dataset.after:
        raise SetupError(
            f"{quoted(store.name)} has nights that were not cut by {quoted(dataset.since)}, and their rows would be "
            f"handled again. Set `after` in {store.definition} to the last value that they had."
        )
    source = marked(dataset, secrets, store.scratch, store.folder / "cache")
    marks, days = _in_order(source, _start(dataset, source))
    spans = [span for span, _ in nights]
    taken = cuts.of_earlier_nights(marks, [(s.first, s.last) for s in spans], days if source.scale.dated else None)
    wanted, notes = list[_Wanted](), list[str]()
    for night in ledger.nights:
        night.withdrawn = night.status == "rejected"
    for (_, night), cut, (_, end_before) in zip(nights, taken, [(0, 0), *taken], strict=False):
        late = "These rows came late, after those of later days."
        wanted += [_Wanted(own, note=late) for own in cuts.by_day(marks, days, end_before, cut[0])]
        night.withdrawn &= cut[0] == cut[1]
        wanted += _if_changed(store, night, cut, marks, notes)
    start = end = taken[-1][1] if taken else 0
    if start < len(marks):
        last_day, today = spans[-1].day if spans else None, int(_now(dataset) // DAY)
        new = cuts.of_new_rows(marks, days, start, [span.rows for span in spans], last_day, today)
        wanted, end = wanted + list(map(_Wanted, new)), new[-1][1] if new else start
    if unmarked := int(np.isnan(source.marks).sum()):
        notes.append(f"In no night, for want of a value in {quoted(dataset.since)}: {count(unmarked, 'row')}.")
    ledger.unscored = list(notes)
    batches = list(_batches(store.scratch, dataset, ledger, source, wanted, marks, days))
    if end < len(marks):
        first = _shown(source.scale, marks[end])
        notes.append(f"Left until their day is over: {count(len(marks) - end, 'row')}, from {first} on.")
    if batches:
        batches[-1] = evolve(batches[-1], notes=[*batches[-1].notes, *notes])
    return Pending(batches, source.waiting, notes)


def _start(dataset: DataSet, source: Marked) -> float:
    if not dataset.after or not np.isfinite(source.marks).any():
        return -np.inf
    scale = evolve(source.scale, order="", decimal=".")
    if np.isnan(start := scale.marks(cell := pa.array([dataset.after]))[0]):
        kind = "a time such as 2026-03-21 14:00" if scale.dated else "a number"
        raise SetupError(f"--after {quoted(dataset.after)} is no value of {quoted(dataset.since)}. Give {kind}.")
    if scale.zone and not Scale.of("", cell, "--after", dataset).zone:
        start -= scale.on_the_wall(np.array([start]))[0] - start // 1
    return float(start)


def _now(dataset: DataSet) -> float:
    return float(Scale(True, dataset.zone).on_the_wall(np.array([time.time()]))[0])


def _in_order(source: Marked, start: float) -> tuple[Array, AnyArray | None]:
    """The marks above ``start``, and their days if those rise with them."""
    rows = np.flatnonzero(source.marks > start)
    rows = rows[np.argsort(source.marks[rows], kind="stable")]
    days = pd.Series(source.days[rows]).ffill().bfill().to_numpy()
    rising = np.sort(days)
    usable = len(rows) and (days == rising).mean() >= _IN_ORDER
    return source.marks[rows], rising.astype(np.int64) if usable else None


def _if_changed(store: DataSetStore, night: Night, cut: cuts.Cut, marks: Array, notes: list[str]) -> list[_Wanted]:
    """The night again if it has gained rows, was rejected, or is asked for."""
    assert night.span
    now, then = marks[slice(*cut)], read_marks(store.marks_file(night.number))
    if not len(now):
        return []
    if night.status == "rejected" or night.again:
        return [_Wanted(cut, night)]
    gained = max(len(now) - night.span.rows, 0) if then is None else _surplus(now, then)
    if not gained:
        return []
    late = f"{count(gained, 'row')} came late for night {night.number} ({night.batch})"
    if len(now) - gained == night.span.rows:
        return [_Wanted(cut, night, f"{late}, so that night was run again, whole.")]
    notes.append(
        f"Not scored: {late}, which has also lost rows. "
        f"`eigenline nightly {store.name} --again {night.number}` replaces its {count(night.span.rows, 'row')} "
        f"with the {len(now):,} there now."
    )
    return []


def _surplus(now: Array, then: Array) -> int:
    """How many of the ordered marks ``now`` were not there ``then``."""
    if np.array_equal(now, then):
        return 0
    values, counts = np.unique(now, return_counts=True)
    return int((counts - (np.searchsorted(then, values, "right") - np.searchsorted(then, values))).clip(0).sum())


def _batches(
    scratch: Path,
    dataset: DataSet,
    ledger: Ledger,
    source: Marked,
    wanted: Sequence[_Wanted],
    marks: Array,
    days: AnyArray | None,
) -> Iterator[Batch]:
    excerpts = [Excerpt(scratch / str(number), dataset.since) for number in range(len(wanted))]
    found = _set_aside(source, [each.cut for each in wanted], marks, excerpts)
    titles = {night.batch for night in ledger.nights}
    for at, (each, rows) in enumerate(zip(wanted, excerpts, strict=True)):
        if not rows.rows:  # deleted since its marks were read
            continue
        own, earlier = np.sort(np.concatenate(found[at])), each.earlier
        start, end = each.cut
        one_day = days is not None and days[end - 1] - days[start] < 2
        day = int(days[(start + end) // 2]) if days is not None and one_day else None
        span = Span(
            column=dataset.since,
            first=own[0],
            last=own[-1],
            rows=len(own),
            shown=_shown(source.scale, own[-1]),
            day=None if days is None else int(days[end - 1]),
        )
        date = "" if day is None else str(np.datetime64(day, "D"))
        title = date if date and date not in titles else f"{_shown(source.scale, own[0])} to {span.shown}"
        if earlier and earlier.span:
            same = earlier.status == "rejected" and earlier.settings == settings_key(dataset)
            if same and earlier.key == fingerprint(rows.tables())[1]:
                continue
            title, span.first_night = earlier.batch, earlier.span.first_night or earlier.number
            span.first, span.last = min(span.first, earlier.span.first), max(span.last, earlier.span.last)
        titles.add(title)
        key = key_of(span.model_dump() | {"nights": len(ledger.nights)})
        replaces, notes = ledger.last_accepted_of(span), [each.note] * bool(each.note)
        yield Batch(title, key, [dataset.inbox], date, rows, False, None, span, own, replaces, notes)


def _set_aside(
    source: Marked, wanted: Sequence[cuts.Cut], marks: Array, excerpts: Sequence[Excerpt]
) -> dict[int, list[Array]]:
    """Fill each excerpt with the rows of its cut, and give their marks. Cuts that follow each other are read as one."""
    found: dict[int, list[Array]] = defaultdict(list)
    breaks = [at for at in range(1, len(wanted)) if wanted[at - 1][1] != wanted[at][0]]
    for run in np.split(np.arange(len(wanted)), breaks) if wanted else ():
        firsts, lasts = marks[[wanted[at][0] for at in run]], marks[[wanted[at][1] - 1 for at in run]]
        for table, own, origin in source.between(firsts[0], lasts[-1]):
            which = np.searchsorted(lasts, own).clip(max=len(run) - 1)
            inside = np.flatnonzero((own >= firsts[which]) & (own <= lasts[which]))
            for at, among in pd.Series(inside).groupby(which[inside]).indices.items():
                excerpts[run[at]].add(table.take(inside[among]), origin)
                found[run[at]].append(own[inside[among]])
    return found


def _shown(scale: Scale, mark: float) -> str:
    if not scale.dated:
        return f"{mark:.17g}" if mark % 1 == 0 else str(mark)
    return str(np.datetime64(int(scale.on_the_wall(np.array([mark]))[0]), "s")).replace("T", " ")
