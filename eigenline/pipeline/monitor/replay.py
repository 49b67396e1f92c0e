"""A stream's history, night by night, through the watch."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
from attrs import evolve

from eigenline.errors import InputError, option
from eigenline.pipeline.monitor import nights
from eigenline.pipeline.monitor.watched import WatchedTable
from eigenline.pipeline.score.naming import Naming
from eigenline.pipeline.validate.fetching import fetch, is_in_a_database
from eigenline.pipeline.validate.validation import validate
from eigenline.schemas.settings import Settings
from eigenline.sources.block import Block
from eigenline.sources.files.opening import find
from eigenline.sources.snapshot import Snapshot
from eigenline.sources.sql.database import Secrets, no_secrets
from eigenline.sources.visiting import Visitor
from eigenline.watch.batch import DAY
from eigenline.watch.judging import Options
from eigenline.watch.memory import Arrival, Memory
from eigenline.words import quoted

# Takes the past and gives the night.
Step = Callable[[nights.Past], nights.WatchedNight]


def replay(
    paths: list[str],
    settings: Settings,
    every: str,
    options: Options,
    whole_nights: bool = False,
    secrets: Secrets = no_secrets,
) -> Iterator[nights.WatchedNight]:
    """Yield each night's verdict. With ``time`` the rows are cut into periods of ``every``; without, a file is a night.

    ``whole_nights`` leaves out a first or last period that is only partly there.
    """
    settings, memory = nights.for_nights(settings), Memory()
    in_a_database = is_in_a_database(paths, settings)
    if in_a_database and not settings.time:
        raise InputError(f"A database's table has no nights of its own. Give {option('time')} the column to cut it by.")
    origin = fetch(paths, settings, secrets) if in_a_database else paths
    steps = _periods(origin, settings, every, whole_nights, options.zone) if settings.time else _files(paths, settings)
    for arrival, step in steps:
        night = step(nights.Past(memory, arrival, options))
        memory = night.verdict.memory
        yield night


def as_history(memory: Memory) -> Memory:
    """Return a replay's memory with its open incidents numbered from 1. Nobody was told of the others, which get 0."""
    ids = sorted({incident.id for incident in memory.incidents if incident.is_open})
    incidents = (evolve(old, id=ids.index(old.id) + 1 if old.is_open else 0) for old in memory.incidents)
    return evolve(memory, incidents=tuple(incidents), last_incident=len(ids))


def _files(paths: list[str], settings: Settings) -> Iterator[tuple[Arrival, Step]]:
    """Yield each file as a night: its arrival, and the function that watches it."""
    files, reader = find(paths), nights.Reader(settings)
    if len(files) < 2:
        raise InputError(
            f"One file is one night. Give {option('time')} the column to cut it by, or give a file a night."
        )
    for number, file in enumerate(files):
        reader, checked = reader.read([file.location])
        # These periods sort before any of a data set that starts from here.
        yield Arrival(f"!{number:06}", file.name), partial(nights.watch_table, checked, visitor=Visitor())


def _periods(
    origin: list[str] | Snapshot, settings: Settings, every: str, whole_nights: bool, zone: str
) -> Iterator[tuple[Arrival, Step]]:
    """Yield each period of length ``every`` as a night: its arrival, and the function that watches it."""
    checked, seconds = validate(origin, settings, None, None, Visitor()), _seconds(every)
    if not Naming(checked).dated:
        raise InputError(
            f"{quoted(settings.time)} holds no dates, so it cannot be cut into nights. Name a column of dates."
        )
    table = WatchedTable.of(checked, zone)

    def step(rows: Block, past: nights.Past) -> nights.WatchedNight:
        sample = table.thinned(rows)
        return nights.watch_night(table, sample, table.batch(sample, len(rows)), past, lambda work: [work(rows)])

    for start, rows in table.periods(seconds, whole_only=whole_nights):
        name = f"{pd.Timestamp(start, unit='s'):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        yield Arrival(name, name, name[:10]), partial(step, rows)


def _seconds(every: str) -> float:
    """Return the length in seconds of a period such as ``1d``, ``6h``, ``30min`` or ``1w``."""
    number, unit = every.lower().rstrip("dhminw"), every.lower().lstrip("0123456789")
    if unit not in _UNITS or not number.isdecimal() or not int(number):
        raise InputError(f"--every {quoted(every)} is no length of time. Give one such as 1d, 6h, 30min or 1w.")
    return int(number) * _UNITS[unit]


_UNITS = {"min": 60.0, "h": 3600.0, "d": DAY, "w": 7 * DAY}
