"""Which transform each numeric column takes: as the settings ask, or as the diagnostic advises."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve

from eigenline.errors import InputError, option
from eigenline.pipeline.fit.diagnosis import advised_transform
from eigenline.prepare.columns import Columns
from eigenline.prepare.stats import TableStats
from eigenline.prepare.times import time_column
from eigenline.prepare.transforms import CIRCLE
from eigenline.schemas.settings import Settings
from eigenline.sources.block import Block
from eigenline.sources.changes import CHANGES, DIFF, RETURN
from eigenline.sources.columns.names import Lookup
from eigenline.sources.vectors import with_their_elements
from eigenline.words import quoted

_BEARING = re.compile(
    r"(?i)direction|bearing|heading|azimuth|aspect|course|richtung|(^|[^a-z])(w|wind)?_?dir|^wd\b|풍향"
)
_ACROSS_A_ROW = ("snv", "counts")


def with_transforms(columns: Columns, settings: Settings, stats: TableStats, where: str) -> Columns:
    """Return the columns with their transforms and changes. ``stats`` is of those columns, as they were read."""
    asked = [text for text in settings.transform if text != "auto"]
    chosen = _as_asked(columns, asked, stats.sample, where)
    if "auto" not in settings.transform:
        return chosen
    sample = stats.in_canonical_order().sample
    advised = advised_transform(chosen.without_constants(stats), sample, settings.standardize)
    if advised in CHANGES and settings.target:  # the target would stay a level, which changes cannot predict
        return chosen
    return _as_asked(columns, [advised, *asked], sample, where) if advised else chosen


def _as_asked(read: Columns, asked: Sequence[str], sample: Block, where: str) -> Columns:
    """Return the columns with the transforms that were asked for.

    Each of ``asked`` is a kind for all the numeric columns, or ``COLUMN=KIND``, which wins.
    """
    given = (text.rpartition("=")[::2] for text in asked)
    pairs = [(name, kind) for column, kind in given for name in _inputs_in(column, read)]
    kinds = {name: kind for column, kind in pairs if not column for name in read.inputs}
    plain = ((at, name) for at, name in enumerate(read.inputs) if name not in read.elements)
    kinds |= {name: CIRCLE for at, name in plain if _is_bearing(name, sample, at)}
    if other := next((column for column, _ in pairs if column in read.excluded), None):
        reason = read.excluded[other]
        raise InputError(f"{option('transform')} is for features, and {quoted(other)} is {reason}. Leave it out.")
    lookup = Lookup(read.inputs, f"{where}, among its numbers,") if any(column for column, _ in pairs) else None
    for column, kind in pairs:
        if column and lookup:
            kinds[read.inputs[lookup.require(column, option("transform"))]] = kind
    kinds = {name: kinds[name] for name in read.inputs if kinds.get(name, "none") != "none"}
    _check(kinds, read, sample, where)
    return evolve(
        read,
        transforms={name: kind for name, kind in kinds.items() if kind not in CHANGES},
        changes={name: kind for name, kind in kinds.items() if kind in CHANGES},
    )


def _check(kinds: Mapping[str, str], read: Columns, sample: Block, where: str) -> None:
    """Refuse a transform that the table cannot take."""
    for kind in dict.fromkeys(kinds.values()):
        named = option("transform", kind)
        if read.lags and kind in (*_ACROSS_A_ROW, *CHANGES):
            raise InputError(f"{named} cannot be used with {option('lags')}, which joins several rows. Leave one out.")
        if kind in CHANGES and not time_column(read):
            raise InputError(f"{named} holds each row against the one before it. Name their order in {option('time')}.")
        if kind == "counts" and list(kinds.values()).count(kind) < 2:
            raise InputError(f"{named} works across a row, and so needs two columns or more. For one, use log.")
    for name, lowest in zip(read.inputs, np.fmin.reduce(sample.values), strict=False):
        holds, kind = f"{where}, column {quoted(name)} holds {lowest:g}", kinds.get(name, "")
        if kind == RETURN and lowest <= 0:
            remedy = f"Correct it if it is a slip. Otherwise use {option('transform', f'{name}={DIFF}')}"
            raise InputError(f"{holds}, and returns need values above 0. {remedy}.")
        if kind == "counts" and lowest < 0:
            raise InputError(f"{holds}, which is no count. Exclude it, or pass {option('transform', f'{name}=none')}.")


def _inputs_in(column: str, read: Columns) -> list[str]:
    """Return the elements that are read of a vector, and any other name as it is."""
    return [name for name in with_their_elements([column], read.vectors)[1:] if name in read.inputs] or [column]


def _is_bearing(name: str, sample: Block, at: int) -> bool:
    """Return whether a column holds degrees on both sides of north.

    Many things run from 0 to 360, so the name must agree.
    """
    if not _BEARING.search(name):
        return False
    return bool(0 <= np.fmin.reduce(sample.values[:, at]) < 45 and 315 < np.fmax.reduce(sample.values[:, at]) <= 360)
