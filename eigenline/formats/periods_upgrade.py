"""What the nights of a ledger of format 1 or 2 mean today. They hold no rows, and have a name, a date or a span.

A night of format 2 also has an ``extent``, by which a file or table was seen to have grown. That is a text file's size
and SHA-256, or for any other source its number of rows and the sum of their hashes.
"""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from eigenline.core import AnyArray
from eigenline.errors import InputError
from eigenline.formats.held_rows import HeldRows
from eigenline.formats.ledger import Ledger, NightEntry, Part, Period, SourceEntry
from eigenline.formats.model import read_model
from eigenline.schemas.settings import Settings
from eigenline.sources.excerpts import Excerpt, joined, open_file, tables_of
from eigenline.sources.files.batch_names import date_in, sender_of
from eigenline.sources.files.opening import content_key, find, opened
from eigenline.sources.source import is_text

_SHA256_DIGITS = 64


def give_periods(ledger: Ledger, folder: Path, results: str, time_column: str) -> None:
    """Give each night its period, unless that is done. ``folder`` is the data set's own."""
    if not ledger.nights or ledger.nights[0].period:
        return
    with suppress(InputError, OSError):
        read_options = read_model(folder / "references" / f"{ledger.reference:03}" / "model").read_options
        ledger.read_options = {
            key: read_options[key] for key in ("dates", "decimal", "encoding") if key in read_options
        }
    periods = dict[int, Period]()
    for night in ledger.nights:
        others = [period for place, period in periods.items() if place != night.place]
        if night.status == "rejected":  # its batch is taken in as a new one, and is not run again while it is the same
            night.period = max((period.name for period in others), default="") + "!"
            continue
        period = periods[night.place] = _period_of(night, others)
        night.series, night.period = period.series, period.name
        period.column, cursor_values = _cursor_values_of(night, folder, results, time_column)
        if period.column:
            period.first, period.last = cursor_values.min().item(), cursor_values.max().item()
            period.shown = (night.batch, night.older("span", {}).get("shown", ""))
        (held := HeldRows.new(folder / "rows")).finish(marks=cursor_values)
        period.parts[0].folder = held.folder.name
        if not night.older("span"):
            ledger.taken |= dict.fromkeys(period.parts[0].digests, night.batch)
            ledger.sources[night.batch] = SourceEntry(key=night.key)
    ledger.periods, ledger.arrivals = list(periods.values()), len(ledger.nights)
    for incident in ledger.incidents:
        incident.series = ledger.nights[incident.night - 1].series


def _period_of(night: NightEntry, others: list[Period]) -> Period:
    """Return the period that an old night would have today, given those of the ``others`` before it."""
    date = night.date or date_in(night.batch)
    before = max((period.name for period in others), default="").partition("#")[0]
    name, series = date or f"{before}#{night.place:06}", 0
    taken = {period.series for period in others if period.name == name}
    if night.older("span"):
        name = f"{name}#{night.place:06}" if taken else name
    elif date:  # two senders may share a day
        familiar = [period.series for period in others if sender_of(night.batch) in map(sender_of, period.seen)]
        series = next(number for number in (*familiar[-1:], *range(len(taken) + 1)) if number not in taken)
    digests = night.parts or [night.key]
    part = Part(source=night.batch, key=content_key(digests), digests=digests, rows=night.rows, scored=True)
    part.files = [f"/{night.batch}"] if night.is_whole else []
    again = night.older("again", False)
    return Period(series=series, name=name, date=date, parts=[part], seen={night.batch: []}, again=again)


def _cursor_values_of(night: NightEntry, folder: Path, results: str, time_column: str) -> tuple[str, AnyArray]:
    """Return the column that a night would be cut by today, if any, and its rows' cursor values."""
    span, history = night.older("span"), f"{results}/history.parquet/night-{night.place:05}.parquet"
    if time_column and (not span or span["column"] != time_column):
        with suppress(InputError, OSError, KeyError, pa.ArrowInvalid), opened(history) as stream:
            times = pq.ParquetFile(stream).read()[time_column].to_pandas()
            if pd.api.types.is_datetime64_any_dtype(times) and times.max().year > 1970:
                return time_column, ((times - pd.Timestamp(0)) / pd.Timedelta(seconds=1)).to_numpy()
    if not span:
        return "", np.empty(0)
    with suppress(OSError, ValueError, EOFError):
        return span["column"], np.load(folder / "marks" / f"{night.number:05}.npy")
    return span["column"], np.array([span["first"], span["last"]])


def rows_of_extent(extent: tuple[int, str], location: str, rows: Excerpt, settings: Settings) -> int:
    """Return how many first rows the extent stands for, or 0 if the file at ``location``, or the rows, differ there."""
    size, digest = extent
    if len(digest) < _SHA256_DIGITS:
        return size if _sum_of_hashes(pa.concat_tables(joined([rows])).slice(0, size)) == digest else 0
    if not location:
        return 0
    with opened(location, unpack=False) as stream, tempfile.TemporaryDirectory(prefix="eigenline-") as folder:
        if hashlib.sha256(start := stream.read(size)).hexdigest() != digest:
            return 0
        (copy := Path(folder, "start")).write_bytes(start)
        return sum(map(len, tables_of(open_file(find([str(copy)])[0], settings, {}))))


def _sum_of_hashes(table: pa.Table) -> str:
    total = 0
    for at, column in enumerate(table.columns):
        if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type) or is_text(column.type):
            is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            cells = column.cast(pa.float64(), safe=False) if is_number else column.cast(pa.string())
            hashes = pd.util.hash_array(pd.util.hash_array(cells.to_numpy()) + np.uint64(at))
            total += int(hashes[cells.is_valid().to_numpy()].sum())
    return f"{total % 2**64:016x}"
