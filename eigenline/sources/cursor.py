"""The column that puts arriving rows in order: a time or a serial number. Its *cursor values* are numbers."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import evolve, frozen

from eigenline.core import AnyArray, Mask
from eigenline.errors import SetupError, option
from eigenline.sources.columns.profile import ColumnProfile
from eigenline.sources.messy import dates
from eigenline.sources.messy.numbers import to_numbers
from eigenline.sources.source import HEAD_ROWS, ReadOptions, is_text
from eigenline.words import quoted

DAY = 86400
_ZONED = re.compile(r"\d:\d\d.*(Z|[+-]\d\d(:?\d\d)?)$")
_NAMED_AS_A_TIME = re.compile(r"time|date|epoch|stamp|created|updated|(^|_)(at|ts)$", re.IGNORECASE)
_UNIX_TIMES = (9.4e8, 4.1e9)  # the years 2000 to 2100, in seconds
_CALENDAR = (-718_797, 2_932_532)  # the years 2 to 9998, in days. Those beyond them stand for infinity


def has_zone(times: pa.Array) -> bool:
    """Return whether these times say which zone they are in."""
    if is_text(times.type):
        return any(_ZONED.search(text.strip()) for text in times.drop_null()[:HEAD_ROWS].to_pylist())
    return bool(getattr(times.type, "tz", None))


def on_the_wall(seconds: AnyArray, zone: str) -> AnyArray:
    """Return whole seconds since 1970 as the clocks of a zone show them. With no zone they stay as they are."""
    if not zone:
        return seconds
    local = pd.to_datetime((seconds // 1).astype(np.int64), unit="s", utc=True).tz_convert(zone)
    return np.asarray((local.tz_localize(None) - pd.Timestamp(0, unit="s")) / pd.Timedelta(seconds=1), float)


@frozen
class CursorScale:
    """How a column's cells become numbers: seconds since 1970 if it is ``dated``, or else the numbers themselves."""

    dated: bool = False
    zone: str = ""  # in which its days begin, if its times have one
    order: str = ""  # of day and month
    decimal: str = "."
    ticks: int = 0  # in a second, if the cells are Unix times

    @classmethod
    def of(
        cls, name: str, cells: pa.Array, where: str, zone: str, read_options: ReadOptions, is_time: bool
    ) -> "CursorScale":
        """Return the scale of these cells. Numbers may be Unix times if the column ``is_time``, or is named as one."""
        decimal = "," if read_options.get("decimal") == "comma" else "."
        head = ColumnProfile(name, cells.drop_null()[:HEAD_ROWS], decimal)
        is_compact = head.texts and all(map(dates.is_compact_date, head.texts))
        is_worded = head.kind == "text" and np.isfinite(dates.to_seconds(head.cells, None)).mean() > 0.5  # Jan 5, 2026
        if head.kind == "date" or is_compact or is_worded:
            order, doubtful = dates.order_shown(cells) if is_text(cells.type) else (None, "")
            if doubtful and "dates" not in read_options:
                raise SetupError(
                    f"{where}, column {quoted(name)}: {quoted(doubtful)} can be read in more than one order. Use "
                    f"{option('dates', 'day-first')}, month-first or year-first."
                )
            return cls(
                True,
                zone if has_zone(head.cells) else "",
                order or (read_options["dates"] if doubtful else ""),
                decimal,
            )
        if head.kind in ("text", "other"):
            raise SetupError(f"{where}, column {quoted(name)} holds neither times nor numbers. Name one that does.")
        if len(head.present) and (is_time or _NAMED_AS_A_TIME.search(name)):
            for ticks in (1, 10**3, 10**6, 10**9):
                if _UNIX_TIMES[0] < np.median(head.present) / ticks < _UNIX_TIMES[1]:
                    return cls(True, zone, decimal=decimal, ticks=ticks)
        return cls(decimal=decimal)

    def read(self, cells: pa.Array) -> tuple[AnyArray, Mask]:
        """Return each cell's cursor value, and which cells have one. Whole serial numbers stay exact, however large."""
        if self.dated and not self.ticks:
            values = dates.to_seconds(cells, self.order or None)
        else:
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                if not self.dated:
                    whole = cells.cast(pa.int64())
                    return whole.fill_null(0).to_numpy(), whole.is_valid().to_numpy(zero_copy_only=False)
            style = ColumnProfile("", cells.drop_null()[:HEAD_ROWS], self.decimal).style
            values = to_numbers(cells, style)[0] / (self.ticks or 1)
        lowest, highest = np.multiply(_CALENDAR, DAY) if self.dated else (-np.inf, np.inf)
        has_value = (values > lowest) & (values < highest)
        return np.where(has_value, values, 0), has_value

    def read_typed(self, typed: str, name: str) -> float:
        """Return the cursor value that a user typed. A time with no zone is in the column's own."""
        cell = pa.array([typed])
        scale = evolve(self, order="", decimal=".", ticks=self.ticks if typed.isdigit() else 0)
        cursor_values, has_value = scale.read(cell)
        if not has_value[0]:
            kind = "a time such as 2026-03-21 14:00" if self.dated else "a number"
            raise SetupError(f"{option('after', typed)} is no value of {quoted(name)}. Give {kind}.")
        if self.zone and not scale.ticks and not _ZONED.search(typed):
            cursor_values = cursor_values - (on_the_wall(cursor_values, self.zone) - cursor_values // 1)
        return cursor_values[0].item()

    def days(self, cursor_values: AnyArray) -> AnyArray:
        """Return the calendar day of each cursor value, counted from 1970."""
        return (on_the_wall(np.asarray(cursor_values, float), self.zone) // DAY).astype(np.int64)

    def shown(self, cursor_value: float) -> str:
        """Return a cursor value as people write it."""
        if not self.dated:
            return str(int(cursor_value) if cursor_value % 1 == 0 else cursor_value)
        return str(np.datetime64(int(on_the_wall(np.array([cursor_value]), self.zone)[0]), "s")).replace("T", " ")
