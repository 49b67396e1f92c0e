"""Which night is this? Each row of a sending gets its key, a series and a period, and is filed under it.

The period is the row's own day, else the date in the batch's name, else its place in the order of arrival. Senders
share a series unless they send different rows for the same period, as two sites do.
"""

from collections.abc import Collection, Iterator
from typing import Literal

import numpy as np
import pandas as pd
from attrs import Factory, define

from eigenline.core import AnyArray, Indices
from eigenline.datasets.arrivals.merging import Merger
from eigenline.datasets.arrivals.sendings import Sending
from eigenline.formats.ledger import Ledger, Part, Period
from eigenline.formats.periods_upgrade import rows_of_extent
from eigenline.sources.changes import CHANGES
from eigenline.sources.files.batch_names import date_in, is_namesake, revises, sender_of
from eigenline.sources.hashing import fingerprint
from eigenline.sources.versions import overlap
from eigenline.words import count

_FEW_ROWS = 10  # a day, under which a history is one night
_LONG_DAYS = 32  # with more days than this, a first batch is a history

Cut = list[tuple[Period, Indices]]  # periods, known or new, each with its rows of a sending


@define(eq=False)
class Filing:
    """Files sendings in the ledger's periods."""

    merger: Merger
    ledger: Ledger
    today: int  # counted from 1970
    notes: list[str] = Factory(list)

    @property
    def date(self) -> str:
        """Return today's date as YYYY-MM-DD."""
        return _date(self.today)

    def take_in(self, sending: Sending, restoring: Collection[tuple[str, int]] = ()) -> int:
        """File whatever is new to its period, and return how many rows are in none for want of a cursor value.

        With ``restoring``, file only the rows of the periods with those keys, again, as their oldest.
        """
        part, hashes = sending.part, self.merger.rows(sending.part).hashes
        series = self._series_of(sending)
        if sending.column and not sending.scale.dated and sending.wanted.any() and self._starts_again(sending, series):
            for period in self._periods(series):
                period.column = ""
        cut, changed = self._cut(sending, series), {}
        for at, (period, rows) in enumerate(cut):
            shown = fingerprint(hashes[rows]) if part.folder else part.fingerprint
            if period.key in restoring if restoring else _is_news(period, part.source, shown):
                changed[at] = rows
        self._note_rows_that_left(sending)
        for at, subset in (self.merger.subsets(part, changed) if part.folder else dict.fromkeys(changed, part)).items():
            self._file(sending, cut[at][0], subset, as_oldest=bool(restoring))
        return min(sending.without_cursor, part.rows - sum(len(rows) for _, rows in cut))

    def _file(self, sending: Sending, period: Period, part: Part, as_oldest: bool) -> None:
        """Add a part to its period, naming the period and entering it in the ledger if it is new."""
        if not period.name:
            self.ledger.arrivals += 1
            before = max((night.period for night in self.ledger.nights), default="")
            before = max([before, *(other.name for other in self.ledger.periods if not other.column)])
            period.name = f"{before.partition('#')[0]}#{self.ledger.arrivals:06}"
        if all(period is not known for known in self.ledger.periods):
            self.ledger.periods.append(period)
        period.parts.insert(sum(other.scored for other in period.parts) if as_oldest else len(period.parts), part)
        period.seen[part.source] = [*period.seen.get(part.source, ()), part.fingerprint]
        if sending.column:
            cursor_values = self.merger.rows(part).cursor_values[
                sending.wanted if part.rows == sending.part.rows else slice(None)
            ]
            ends = [end for end in (period.first, period.last) if end is not None]
            period.first, period.last = (
                min([cursor_values.min().item(), *ends]),
                max([cursor_values.max().item(), *ends]),
            )
            period.column = sending.column
            period.shown = (sending.scale.shown(period.first), sending.scale.shown(period.last))
        elif part.rows < sending.part.rows:
            self.merger.rows(part).finish(sending=self.merger.rows(sending.part).hashes)
            known = count(sending.part.rows - part.rows, "row")
            part.notes = [*part.notes, f"Its first {known} had been handled before. This night has the rest."]

    def _periods(self, series: int) -> list[Period]:
        return sorted(
            (period for period in self.ledger.periods if period.series == series), key=lambda known: known.name
        )

    def _series_of(self, sending: Sending) -> int:
        """Return the series whose rows these restate, or else the first that has no other rows for their time.

        The series that had this source last comes first, and then the one that had its sender.
        """
        source, periods = sending.part.source, sorted(self.ledger.periods, key=lambda known: known.key, reverse=True)
        if self.merger.dataset.in_a_database or not (sending.column or date_in(source)):
            return 0
        familiar = [period.series for period in periods if source in period.seen][:1]
        familiar += [period.series for period in periods if sender_of(source) in map(sender_of, period.seen)][:1]
        every = list(dict.fromkeys([*familiar, *sorted({0, *(period.series for period in periods)})]))
        meetings = {series: self._meeting(sending, series) for series in every}
        if familiar and meetings[familiar[0]] == "restates":
            return familiar[0]
        for wanted in ("restates", "free"):
            if found := [series for series in every if meetings[series] == wanted]:
                return found[0]
        self.notes.append(
            f"{source} has other rows for a time that has rows already, so it is taken for another sender, such as "
            "a second site. A file that corrects another needs its name, or that name with _v2 or _corrected."
        )
        return max(every) + 1

    def _meeting(self, sending: Sending, series: int) -> Literal["restates", "collides", "free"]:
        """Return how a sending stands to the rows that a series has, in the period where they meet most."""
        met = [(period, rows) for period, rows in self._cut(sending, series) if period.parts]
        if not met:
            return "free"
        (period, rows), source, collides = max(met, key=lambda pair: len(pair[1])), sending.part.source, False
        if source in period.seen or any(is_namesake(source, other) for other in period.seen):
            return "restates"
        for old in period.parts:
            if not (self.merger.is_held(old) and sending.part.folder and len(rows)):
                collides |= bool(date_in(source)) and sender_of(source) != sender_of(old.source)
                continue
            new = self.merger.subsets(sending.part, {0: rows})[0]
            pair = self.merger.compare(old, new)
            if pair.matched.any() and self.merger.restates(old, new, pair) and not revises(source, old.source):
                return "restates"
            if (sender_of(source) == sender_of(old.source) and date_in(source)) or revises(source, old.source):
                continue
            # Rows that nothing names collide if they are about as many, over the same hours, under a dated name.
            are_alongside = (
                pair.new.cursor_values.min() <= np.median(pair.old.cursor_values) <= pair.new.cursor_values.max()
            )
            collides |= are_alongside and bool(date_in(source)) and (2 * new.rows > old.rows or not sending.column)
            collides |= pair.has_key and 2 * pair.matched.sum() > min(old.rows, new.rows)
        return "collides" if collides else "free"

    def _cut(self, sending: Sending, series: int) -> Cut:
        """Return the periods that a sending would have in a series. New ones are not yet in the ledger."""
        periods, part = self._periods(series), sending.part
        every = np.arange(part.rows)
        for period in periods:  # a night from before rows were held
            if not period.seen.get(part.source, [None]) and any(old.key == part.key for old in period.parts):
                return [(period, every)]
        if not sending.column:
            return [self._whole(sending, periods, series)]
        rows = np.flatnonzero(sending.wanted)
        # The rows from before a serial number restarted may come again, in a log that was packed or copied.
        closed = [self.merger.rows(old).hashes for known in periods if not known.column for old in known.parts]
        if closed and not sending.scale.dated:
            rows = rows[~np.isin(self.merger.rows(part).hashes[rows], np.concatenate(closed))]
        spans = sorted(
            (known for known in periods if known.column == sending.column), key=lambda known: known.first or 0
        )
        by_cursor = self._by_day if sending.scale.dated else self._by_serial
        cut = list(by_cursor(sending, self.merger.rows(part).cursor_values[rows], spans, series)) if len(rows) else []
        if len(cut) == 1 and part.files and not self.merger.dataset.since:
            return [(cut[0][0], every)]  # its night says what is wrong with a row that has no time
        return [(period, rows[positions]) for period, positions in cut]

    def _by_day(
        self, sending: Sending, cursor_values: AnyArray, spans: list[Period], series: int
    ) -> Iterator[tuple[Period, Indices]]:
        """Yield each period with its rows. A row goes to the period that has its time or its day, else to a new one."""
        days, firsts = sending.scale.days(cursor_values), np.array([span.first for span in spans])
        first_days = np.append(sending.scale.days(firsts), np.iinfo(np.int64).max)
        last_days = np.append(sending.scale.days(np.array([span.last for span in spans])), np.iinfo(np.int64).min)
        before = np.searchsorted(firsts, cursor_values, "right") - 1
        known = np.select([days <= last_days[before], days == first_days[before + 1]], [before, before + 1], -1)
        yield from ((spans[at], rows) for at, rows in _groups(known).items() if at >= 0)
        is_new, named = known < 0, {period.name: period for period in self._periods(series)}
        for gap in np.unique(before[is_new]):
            rows = np.flatnonzero(is_new & (before == gap) & (days <= self.today))
            if self._is_a_history(days[rows]):
                is_new[rows] = False
                yield Period(series=series, name=_date(days[rows].max())), rows
        for day, rows in _groups(days[is_new]).items():
            new = Period(series=series, name=_date(day), date=_date(day))
            yield named.get(new.name, new), np.flatnonzero(is_new)[rows]

    def _is_a_history(self, days: AnyArray) -> bool:
        """Return whether new rows of these days are one night: the first rows are the reference, and must be enough."""
        sizes = np.unique(days, return_counts=True)[1]
        is_sparse, is_long = 2 * sizes[sizes < _FEW_ROWS].sum() > len(days), len(sizes) > _LONG_DAYS
        if self.ledger.accepted or len(sizes) < 2:
            return is_sparse and is_long
        if any(text.rpartition("=")[2] in ("auto", *CHANGES) for text in self.merger.dataset.transform):
            return True  # one day of a panel has no change
        return bool(is_sparse or (is_long and not self.merger.dataset.since and not self.ledger.periods))

    def _by_serial(
        self, sending: Sending, cursor_values: AnyArray, spans: list[Period], series: int
    ) -> Iterator[tuple[Period, Indices]]:
        """Yield each period with its rows.

        A row goes to the first that reaches up to it; those above all are a new one.
        """
        at = np.searchsorted([span.last or 0 for span in spans], cursor_values)
        if spans:
            at[cursor_values < spans[0].first] = -1
        ran = {night.period_key for night in self.ledger.nights}
        if spans and spans[-1].key not in ran:
            at = at.clip(max=len(spans) - 1)
        for label, rows in _groups(at).items():
            yield spans[label] if 0 <= label < len(spans) else Period(series=series, name=""), rows

    def _starts_again(self, sending: Sending, series: int) -> bool:
        """Return whether serial numbers have restarted: those that were used before belong to other rows now."""
        new, merger = sending.part, self.merger
        cut, spans = self._cut(sending, series), [known for known in self._periods(series) if known.column]
        met = [(old, rows) for period, rows in cut for old in period.parts if len(merger.rows(old).hashes)]
        if any(np.isin(merger.rows(old).hashes, merger.rows(new).hashes).any() for old, _ in met):
            return False
        reused = [
            (old, rows)
            for old, rows in met
            if np.isin(merger.rows(old).cursor_values, merger.rows(new).cursor_values).any()
        ]
        if not reused:  # they may not have climbed to the earlier ones yet
            highest = max((merger.rows(new).cursor_values[rows].max() for _, rows in cut), default=np.inf)
            return any(new.source in span.seen and highest < (span.first or 0) for span in spans[:1])
        held = ((old, merger.subsets(new, {0: rows})[0]) for old, rows in reused if merger.is_held(old))
        return not any(merger.restates(old, subset, merger.compare(old, subset)) for old, subset in held)

    def _whole(self, sending: Sending, periods: list[Period], series: int) -> tuple[Period, Indices]:
        """Return the period of a batch that no column cuts, and those of its rows that were not sent before.

        The period is that of its date, or the one with its name that it corrects, or else a new one.
        """
        part, day = sending.part, "" if sending.part.fault else date_in(sending.part.source)
        if day and not self.merger.dataset.in_a_database:
            period = next((other for other in periods if other.date == day), Period(series=series, name=day, date=day))
            earlier = [other for other in periods if other.name < day][-1:]
            return period, np.arange(self._rows_sent_before(part, earlier), part.rows)
        namesakes = [other for other in periods if any(is_namesake(part.source, name) for name in other.seen)]
        for period in namesakes:
            if any(part.fingerprint in shown for shown in period.seen.values()):
                return period, np.arange(part.rows)
        # One export that is overwritten every night may change so slowly that each looks like a correction.
        is_rolling = 2 * len(namesakes) > len(periods) or any(
            not other.files for period in namesakes for other in period.parts
        )
        is_revision = any(revises(part.source, name) for period in namesakes[-1:] for name in period.seen)
        if (
            namesakes
            and (is_revision or not is_rolling)
            and part.folder
            and self._corrects(part, namesakes[-1], periods[-1])
        ):
            return namesakes[-1], np.arange(part.rows)
        known = self._rows_sent_before(part, [*namesakes[-1:], *periods[-1:]])
        return Period(series=series, name=""), np.arange(known, part.rows)

    def _corrects(self, new: Part, period: Period, latest: Period) -> bool:
        """Return whether a part is a correction of the period that has its name.

        In a cycle of names, such as the weekdays, a batch is more like the latest night than like its namesake.
        """

        def shared(other: Period) -> float:
            pairs = [self.merger.compare(old, new) for old in other.parts[-1:] if self.merger.is_held(old)]
            return max((pair.likeness + (pair.copies >= 0).mean() for pair in pairs), default=0)

        old = period.parts[-1]
        restates = self.merger.is_held(old) and self.merger.restates(old, new, self.merger.compare(old, new))
        return restates and (period is latest or shared(period) > shared(latest))

    def _rows_sent_before(self, new: Part, periods: list[Period]) -> int:
        """Return how many first rows are the last ones of an earlier batch, as in a file that grows or slides."""
        hashes, found = self.merger.rows(new).hashes, [0]
        for old in (period.parts[-1] for period in periods if period.parts and new.folder):
            held = self.merger.rows(old)
            earlier = whole_sending if len(whole_sending := held.load("sending")) else held.hashes
            rows = overlap(earlier, hashes) if len(earlier) else self._rows_of_format_2(old, new)
            if rows < new.rows or old.source == new.source:  # under another name, the watch is to call it stale
                found.append(rows)
        return max(found)

    def _rows_of_format_2(self, old: Part, new: Part) -> int:
        """Return how many first rows of a file or table a night from before rows were held has seen."""
        extent = next((night.older("extent") for night in self.ledger.accepted if night.key == old.key), None)
        location = self.merger.dataset.inbox + new.files[0] if new.files else ""
        return rows_of_extent(extent, location, self.merger.rows(new), self.merger.dataset) if extent else 0

    def _note_rows_that_left(self, sending: Sending) -> None:
        """Add a note for each period that keeps rows which have left the table.

        Rows that leave a table stay in their night if they could have been purged: its first ones, or most.
        """
        cursor_values, source = self.merger.rows(sending.part).cursor_values[sending.wanted], sending.part.source
        for period in self.ledger.periods if self.merger.dataset.in_a_database and len(cursor_values) else ():
            if period.column and source in period.seen and (period.first or 0) > cursor_values.min():
                had = [self.merger.rows(part).cursor_values for part in period.parts if part.source == source]
                left = ~np.isin(np.sort(np.concatenate([cursor_values[:0], *had])), cursor_values)
                if left.any() and (left[0] or left.mean() >= 0.5):
                    self.notes.append(
                        f"{count(left.sum(), 'row')} of {period.date or ' to '.join(period.shown)} left the table or "
                        "moved to another time. That night keeps them."
                    )


def _is_news(period: Period, source: str, shown: int) -> bool:
    """Return whether the rows with the fingerprint ``shown`` change the period.

    A source that goes back to what it showed before takes back a correction. A copy under another name does not.
    """
    shown_before = period.seen.get(source, [])
    if shown in shown_before:
        return shown != shown_before[-1]
    return all(shown not in others for others in period.seen.values())


def _groups(labels: AnyArray) -> dict[int, Indices]:
    return dict(pd.Series(labels).groupby(labels).indices)


def _date(day: int) -> str:
    return str(np.datetime64(int(day), "D"))
