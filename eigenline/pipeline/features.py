"""Which of a table's columns become features, and as what: from the settings and from the values."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve

from eigenline.core.scaling import is_constant
from eigenline.errors import InputError
from eigenline.model.index import Structure
from eigenline.model.notes import Note, Topic
from eigenline.pipeline.leaks import copies_of_target
from eigenline.pipeline.scanning import MOST_SPELLINGS
from eigenline.prepare.categories import UNSEEN, Category, declared, known_scales, nominal
from eigenline.prepare.columns import Columns
from eigenline.prepare.stats import TableStats, Tally
from eigenline.prepare.transforms import CIRCLE
from eigenline.schemas.settings import Settings, parse_order
from eigenline.sources import decided
from eigenline.sources.block import Block
from eigenline.sources.names import Lookup, folded
from eigenline.sources.table import Table
from eigenline.words import listing, quoted

_BEARING = re.compile(
    r"(?i)direction|bearing|heading|azimuth|aspect|course|richtung|(^|[^a-z])(w|wind)?_?dir|^wd\b|풍향"
)


def choose_columns(
    read: Columns, stats: TableStats, settings: Settings, table: Table, index: Structure | None = None
) -> tuple[Columns, list[Category], list[Note]]:
    """From the columns that were ``read``: a model's columns, and the categories that only describe its components."""
    where, included = table.where, set(map(folded, [*settings.include, *(index.indicators if index else ())]))
    copies = [
        name for name in copies_of_target(read.inputs, stats) if folded(name) not in map(folded, settings.include)
    ]
    sparse = {
        name: share
        for name, share in _shares_missing(read, stats).items()
        if share > settings.max_missing + 1e-12 and folded(name) not in included
    }
    left_out = {name: f"{share:.0%} empty" for name, share in sparse.items()}
    left_out |= dict.fromkeys(copies, "a copy of the target")
    inputs = [name for name in read.inputs if name not in left_out]
    tallies = {name: own for name, own in stats.tallies.items() if name not in copies and len(own) <= MOST_SPELLINGS}
    usable = {name: own for name, own in tallies.items() if name not in sparse}
    unordered_as_asked = set(map(folded, settings.category))
    ordered = known_scales({name: own for name, own in usable.items() if folded(name) not in unordered_as_asked})
    for name, levels in decided.recalled(decided.LEVELS, table.settled).items():
        if levels and name in usable and folded(name) not in unordered_as_asked:
            ordered[name] = declared(name, levels)
    ordered |= _declared_orders(settings.order, tallies, where)
    unordered = [found for name, own in usable.items() if name not in ordered and (found := nominal(name, own))]

    numbers = evolve(read, inputs=inputs, excluded=read.excluded | left_out)
    stats = stats.select(numbers.read_names)
    varying = int((~is_constant(stats.digest))[: len(inputs)].sum()) + len(ordered)
    shape = {"all": True, "none": False, "auto": bool(settings.target) or len(unordered) > varying or varying < 2}
    chosen = {each.name: each for each in unordered if shape[settings.categories]}
    chosen |= ordered if settings.categories != "none" else {}
    excluded = {name: reason for name, reason in numbers.excluded.items() if name not in chosen}
    columns = evolve(
        numbers,
        categories=[chosen[name] for name in tallies if name in chosen],
        excluded=excluded,
        transforms=transforms_of(numbers, settings.transform, stats, where),
    ).without_constants(stats)
    circles = [name for name, kind in columns.transforms.items() if kind == CIRCLE]
    noted = {
        Topic.TARGET_COPIED: copies,
        Topic.MOSTLY_EMPTY: [name for name in sparse if name in read.inputs],
        Topic.CIRCLES: circles,
    }
    findings = [Note(topic, names, {"cap": settings.max_missing}) for topic, names in noted.items() if names]
    return columns, [each for each in unordered if each.name not in chosen], findings


def _shares_missing(read: Columns, stats: TableStats) -> dict[str, float]:
    """Return the share of each column's cells that are gaps, for numbers and text alike."""
    numbers = dict(zip(read.inputs, (1 - stats.digest.observed / stats.digest.count).tolist(), strict=False))
    return numbers | {name: own[None] / own.total() for name, own in stats.tallies.items()}


def _declared_orders(orders: Sequence[str], tallies: Mapping[str, Tally], where: str) -> dict[str, Category]:
    """Each is ``COLUMN=LOW,...,HIGH``, or without ``COLUMN=`` it is for every column that has only those levels."""
    found, names = dict[str, Category](), list(tallies)
    for order in orders:
        column, levels = parse_order(order)
        wanted = (
            [names[Lookup(names, f"{where}, among its text that repeats,").require(column, "--order")]]
            if column
            else names
        )
        others = {
            name: [text for text in tallies[name] if declared(name, levels).code(text) == UNSEEN] for name in wanted
        }
        if all(others.values()):
            name = min(others, key=lambda name: len(others[name]), default="")
            closest = f": {quoted(name)} also holds {listing(map(quoted, others[name]))}" if name else ""
            raise InputError(f"{where}: no column fits --order {order}{closest}. List every level, or pass --missing.")
        found |= {name: declared(name, levels) for name in wanted if not others[name]}
    return found


def transforms_of(read: Columns, asked: Sequence[str], stats: TableStats, where: str) -> dict[str, str]:
    """Each is a kind for all the numeric columns, or ``COLUMN=KIND``, which wins."""
    pairs = [text.rpartition("=")[::2] for text in asked]
    kinds = {name: kind for column, kind in pairs if not column for name in read.inputs}
    kinds |= {name: CIRCLE for at, name in enumerate(read.inputs) if _is_bearing(name, stats.sample, at)}
    if other := next((column for column, _ in pairs if column in read.excluded), None):
        raise InputError(f"--transform is for features, and {quoted(other)} is {read.excluded[other]}. Leave it out.")
    lookup = Lookup(read.inputs, f"{where}, among its numbers,") if any(column for column, _ in pairs) else None
    kinds |= {read.inputs[lookup.require(column, "--transform")]: kind for column, kind in pairs if column and lookup}
    if read.lags and "snv" in kinds.values():
        raise InputError("--transform snv works across one row, and --lags joins several. Leave one out.")
    return {name: kinds[name] for name in read.inputs if kinds.get(name, "none") != "none"}


def _is_bearing(name: str, sample: Block, at: int) -> bool:
    """Degrees on both sides of north. Many things run from 0 to 360, so the name must agree."""
    if not _BEARING.search(name):
        return False
    return bool(0 <= np.fmin.reduce(sample.values[:, at]) < 45 and 315 < np.fmax.reduce(sample.values[:, at]) <= 360)
