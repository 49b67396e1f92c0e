"""A stream's history, night by night, through the watch."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from eigenline.core import Indices
from eigenline.core.moments import digest
from eigenline.core.sampling import sample_capacity
from eigenline.core.watch.memory import Memory
from eigenline.core.watch.profile import DAY
from eigenline.core.watch.watch import Arrival
from eigenline.errors import InputError
from eigenline.pipeline import nights
from eigenline.pipeline.fetching import fetch, is_in_a_database
from eigenline.pipeline.validation import Checked, validate
from eigenline.prepare.stats import TableStats, tally, thinned
from eigenline.schemas.settings import Settings
from eigenline.sources.block import Block, join
from eigenline.sources.files import find
from eigenline.sources.snapshot import Snapshot
from eigenline.sources.sql.database import Secrets, no_secrets
from eigenline.sources.visiting import Visitor
from eigenline.words import quoted

_MOST_NIGHTS = 20_000
_MONDAY = 4 * DAY  # the first after 1970 began, so that weeks start on one
_WHOLE = 0.9  # of its neighbour's rows

# Takes the past and gives the night.
Step = Callable[[nights.Past], nights.WatchedNight]


def replay(
    paths: list[str],
    settings: Settings,
    every: str,
    muted: Sequence[str],
    whole_nights: bool = False,
    secrets: Secrets = no_secrets,
) -> Iterator[nights.WatchedNight]:
    """With ``time`` in the settings the rows are cut into periods of ``every``; without, each file is a night.

    ``whole_nights`` leaves out a first or last period that is only partly there.
    """
    settings, memory = nights.for_nights(settings), Memory(())
    in_a_database = is_in_a_database(paths, settings)
    if in_a_database and not settings.time:
        raise InputError("A database's table has no nights of its own. Pass --time with the column to cut it by.")
    origin = fetch(paths, settings, secrets) if in_a_database else paths
    steps = _periods(origin, settings, every, whole_nights) if settings.time else _files(paths, settings)
    for count, (name, step) in enumerate(steps, 1):
        # Arrivals are below 0, so that no night of a data set that starts from here is mistaken for one of these.
        night = step(nights.Past(memory, Arrival(-count, name), muted))
        memory = night.verdict.memory
        yield night


def _files(paths: list[str], settings: Settings) -> Iterator[tuple[str, Step]]:
    files, reader = find(paths), nights.Reader(settings)
    if len(files) < 2:
        raise InputError("One file is one night. Pass --time with the column to cut it by, or give a file a night.")
    for file in files:
        reader, checked = reader.read([file.location])
        yield file.name, partial(reader.watch, checked)


def _periods(
    origin: list[str] | Snapshot, settings: Settings, every: str, whole_nights: bool
) -> Iterator[tuple[str, Step]]:
    checked = validate(origin, settings, None, None, Visitor())
    columns, seconds = nights.watched_columns(checked), _seconds(every)
    if not columns.dated:
        raise InputError(
            f"{quoted(settings.time)} holds no dates, so it cannot be cut into nights. Name a column of dates."
        )

    def periods_of(block: Block) -> Indices:
        return ((block.beside("time") - _MONDAY) // seconds).astype(np.intp)

    sizes: Counter[int] = Counter()
    for block in _blocks(checked):
        sizes.update(
            dict(zip(*(each.tolist() for each in np.unique(periods_of(block), return_counts=True)), strict=True))
        )
    if len(sizes) > _MOST_NIGHTS:
        raise InputError(f"That makes {len(sizes):,} nights, and the most is {_MOST_NIGHTS:,}. Raise --every.")
    order = sorted(sizes)
    ends = [order[:2], order[::-1][:2]] if whole_nights and len(order) > 2 else []
    in_part = {end for end, neighbour in ends if sizes[end] < _WHOLE * sizes[neighbour]}

    def step(rows: Block) -> Step:
        timed = rows.take(np.argsort(rows.beside("time"), kind="stable"))
        sample = thinned(timed, sample_capacity(rows.values.shape[1]))
        tallies = {name: tally(cells) for name, cells in rows.text.items()}
        stats = TableStats(checked.stats.names, digest(rows.values), sample, sample, tallies=tallies)
        return lambda past: nights.watch_night(
            columns, stats, past, settings.false_alarm_rate, lambda work: [work(rows)]
        )

    # A period is held only until all its rows and all earlier periods have come.
    waiting, held = defaultdict(list), Counter[int]()
    for block in _blocks(checked):
        for period, rows in pd.Series(periods := periods_of(block)).groupby(periods).indices.items():
            waiting[period].append(block.take(np.asarray(rows)))
            held[int(period)] += len(rows)
        while order and held[order[0]] == sizes[order[0]]:
            whole = join(waiting.pop(period := order.pop(0)))
            if period not in in_part:
                yield str(pd.Timestamp(period * seconds + _MONDAY, unit="s")), step(whole)


def _blocks(checked: Checked) -> Iterator[Block]:
    return (block for piece in checked.table.pieces for block in piece.blocks())


def _seconds(every: str) -> float:
    """The length of a period such as ``1d``, ``6h``, ``30min`` or ``1w``."""
    number, unit = every.lower().rstrip("dhminw"), every.lower().lstrip("0123456789")
    if unit not in _UNITS or not number.isdecimal() or not int(number):
        raise InputError(f"--every {quoted(every)} is no length of time. Give one such as 1d, 6h, 30min or 1w.")
    return int(number) * _UNITS[unit]


_UNITS = {"min": 60.0, "h": 3600.0, "d": DAY, "w": 7 * DAY}
