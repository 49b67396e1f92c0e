"""What each column is for, judged from the options and its values."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import field, frozen

from eigenline.core.cross_validation.folds import FOLDS, LEAST_FOLDS
from eigenline.core.cross_validation.target import looks_like_classes
from eigenline.errors import InputError, option
from eigenline.schemas.settings import Settings, parse_order
from eigenline.sources.columns import decided, keys
from eigenline.sources.columns.keys import Key
from eigenline.sources.columns.names import Lookup
from eigenline.sources.columns.profile import ColumnProfile, in_full
from eigenline.sources.messy.numbers import DURATIONS, HOURS_AND_MINUTES
from eigenline.sources.source import ReadOptions, Source
from eigenline.sources.vectors import holds_numbers
from eigenline.words import listing, quoted

SIDE_ROLES = ("id", "label", "target", "group", "time", "weight", "count", "period")
BY_OPTION = "excluded as asked"
_LEAST_GROUPS = 10
_KEPT = (Key.ID, Key.INDEX, Key.DATE)  # as they are, though their type says that they are no numbers
_SAVED_INDEX = re.compile(
    r"Unnamed: 0(\.\d+)*|\.\.\.1|level_0|rownames"
)  # as pandas and R name one that they read back


@frozen
class Roles:
    """The columns that are read as numbers, those read beside them, and why the others are left out."""

    numeric: list[str]
    side: dict[str, str]  # role to column
    excluded: dict[str, str]
    text: Sequence[str] = ()  # text that repeats, and so may be categories
    unsure: frozenset[str] = field(factory=frozenset)  # text by their first rows alone, which numbers may follow


def assign_roles(
    sources: Sequence[Source], profiles: Mapping[int, ColumnProfile], settings: Settings, read_options: ReadOptions
) -> Roles:
    """Return each column's role. A declared type wins, then the values of the first source's ``profiles``."""
    source = sources[0]
    lookup = Lookup(source.names, source.where)
    given = {
        role: lookup.require(getattr(settings, role), option(role)) for role in SIDE_ROLES if getattr(settings, role)
    }
    excluded = {lookup.require(name, option("exclude")): BY_OPTION for name in settings.exclude}
    included = {lookup.require(name, option("include")) for name in settings.include}
    excluded |= {position: f"the {role} column" for role, position in given.items()}
    if both := included & set(excluded):
        name = source.names[min(both)]
        raise InputError(
            f"{quoted(name)} is in {option('include')}, but is also {excluded[min(both)]}. Give it one role."
        )
    included |= source.elements  # which their type declares to be measurements
    free = {at: profile for at, profile in profiles.items() if at not in excluded and at not in included}
    asked = {lookup.require(name, option("category")) for name in settings.category}
    if both := asked & included:
        raise InputError(
            f"{quoted(source.names[min(both)])} is in {option('category')} and in {option('include')}. "
            "Give it one role."
        )
    as_text = declared_categories(lookup, settings, read_options)
    as_text |= {at for at in lookup.find_all(list(decided.recalled(decided.TEXT, read_options))) if at is not None}
    kinds = _keys(sources, free, profiles)
    kinds |= {at: Key.TEXT for at in as_text & free.keys() if at in asked or kinds.get(at, Key.TEXT) not in _KEPT}
    excluded |= {at: _why_unread(column.cells.type) for at, column in free.items() if column.kind == "other"}
    excluded |= {at: key.value for at, key in kinds.items()}
    naming = [at for at, key in kinds.items() if at not in asked and _may_name_rows(profiles[at], key)]
    if "id" not in given and "period" in given and (units := _panel_units(profiles, kinds, given["period"])):
        given["id"] = best = min(units, key=lambda at: _order_as_id(profiles[at], kinds[at]))
        excluded[best] = f"{excluded[best]}, which names the rows"
    if "id" not in given and naming:
        best = min(naming, key=lambda at: (at != source.primary_key, _order_as_id(profiles[at], kinds[at])))
        given["id"], excluded[best] = best, f"{excluded[best]}, which names the rows"
    if "target" in given and not given.keys() & {"group", "time"}:
        candidates = [at for at in kinds if keys.may_name_groups(source.names[at])]
        candidates += [given["id"]] if "id" in given and (settings.id or settings.period) else []
        sizes = {at: _usable_groups(profiles[at], profiles[given["target"]]) for at in candidates}
        if any(sizes.values()):
            given["group"] = max(sizes, key=sizes.__getitem__)
    side = {role: source.names[position] for role, position in given.items()}
    numeric = [profile.name for at, profile in profiles.items() if at not in excluded]
    words = [at for at, key in kinds.items() if key is Key.TEXT]
    repeating = [at for at in words if at in asked or not profiles[at].is_distinct]
    text = [source.names[at] for at in repeating if at not in given.values()]
    unsure = frozenset(source.names[at] for at in words if at not in as_text and not profiles[at].has_numbers)
    return Roles(numeric, side, {source.names[at]: excluded[at] for at in sorted(excluded)}, text, unsure)


def _why_unread(kind: pa.DataType) -> str:
    return "lists too short or uneven to be vectors" if holds_numbers(kind) else f"of type {kind}"


def declared_categories(lookup: Lookup, settings: Settings, read_options: ReadOptions) -> set[int]:
    """Return the positions of the columns that an option or the source's own types declare to be categories."""
    ordered = [parse_order(order)[0] for order in settings.order]
    names = [*settings.category, *ordered, *decided.recalled(decided.LEVELS, read_options)]
    return {at for at in map(lookup.find, names) if at is not None}


def _keys(
    sources: Sequence[Source], free: Mapping[int, ColumnProfile], everything: Mapping[int, ColumnProfile]
) -> dict[int, Key]:
    """Return the kind of key of each ``free`` column (one that no option names) that is no measurement."""
    source, rows = sources[0], sum(file.rows_estimate for file in sources)
    if len(sources) > 1 or not source.head_is_whole:
        numeric = {at: column for at, column in free.items() if column.kind == "number"}
        open_ = [at for at, column in numeric.items() if column.is_yes_or_no or keys.needs_every_row(column, rows)]
        free = {**free, **in_full(sources, free, open_)}
    first = next((at for at in everything if at not in source.indexes), None)
    numeric = {at: column for at, column in {**everything, **free}.items() if column.kind == "number"}
    found: dict[int, Key | None] = {}
    for at, column in free.items():
        is_index = at in source.indexes or _SAVED_INDEX.fullmatch(column.name)
        if is_index and column.kind != "date" and (column.kind != "text" or column.is_distinct):
            found[at] = Key.INDEX
        elif at in source.partitions and column.kind != "text":
            found[at] = Key.CODE
        elif at in numeric:
            found[at] = keys.key_of(column, at == first, numeric.values())
        else:
            found[at] = {"text": Key.TEXT, "date": Key.DATE}.get(column.kind)
    ranks = [at for at, key in found.items() if key in (Key.RANK, Key.SERIAL) and free[at].present.min() < 2]
    if len(ranks) > 2:  # no table has so many serial numbers: they are scores given as ranks, such as by each judge
        others = [column for at, column in numeric.items() if at not in ranks]
        in_order = {at for at in ranks if (np.diff(free[at].present) == 1).all() and at == first}
        found |= {at: None for at in ranks if at not in in_order and not keys.orders_another(free[at], others)}
    return {at: key for at, key in found.items() if key}


def _may_name_rows(column: ColumnProfile, key: Key) -> bool:
    named = key in (Key.ID, Key.INDEX) or keys.is_id_name(column.name)
    return column.kind != "other" and (named or (column.is_distinct and key is not Key.CODE))


def _panel_units(profiles: Mapping[int, ColumnProfile], kinds: Mapping[int, Key], period: int) -> list[int]:
    """Return the columns whose values come once in each period and again in the next, as a country does."""
    periods = _as_series(profiles[period])
    return [
        at
        for at, key in kinds.items()
        if key in (Key.ID, Key.TEXT, Key.CODE, Key.SERIAL)
        and pd.concat([periods, units := _as_series(profiles[at])], axis=1).duplicated().mean() < 0.02
        and (units.duplicated().any() or periods.nunique() == 1)
    ]


def _order_as_id(column: ColumnProfile, key: Key) -> tuple[bool, int]:
    """Return a sort key for id candidates. The column with the lowest key names the rows."""
    is_id = keys.is_id_name(column.name) or (key is Key.INDEX and column.kind != "number")
    repeats = not column.is_distinct and column.name.lower() != "id" and key is not Key.INDEX
    return repeats, 0 if is_id else list(Key).index(key)


def _usable_groups(column: ColumnProfile, target: ColumnProfile) -> int:
    """Return how many groups the column makes of rows with a target; 0 if it never repeats or would spoil the folds."""
    if "other" in (column.kind, target.kind):
        return 0
    rows = pd.DataFrame({"group": _as_series(column), "target": _as_series(target)}).dropna()
    sizes = rows["group"].value_counts()
    if not _LEAST_GROUPS <= len(sizes) < len(rows) or sizes.max() > len(rows) / FOLDS:
        return 0
    has_classes = target.kind != "number" or (target.numbers is not None and looks_like_classes(target.numbers))
    codes_the_class = has_classes and rows.groupby("target")["group"].nunique().median() < LEAST_FOLDS
    return 0 if codes_the_class else len(sizes)


def _as_series(profile: ColumnProfile) -> pd.Series:
    return profile.cells.cast(pa.string()).to_pandas()


def notes_on_roles(roles: Roles, profiles: Mapping[int, ColumnProfile], settings: Settings) -> Iterator[str]:
    """Yield a sentence on each guess about the columns that the user may want to overrule."""
    features = set(roles.numeric) - set(settings.include)
    measured = [column for column in profiles.values() if column.name in features]
    if doubtful := [column.name for column in measured if keys.is_doubtful(column)]:
        yield (
            f"Used as measured, but possibly a code or a date: {listing(doubtful)}. "
            "If so, name it in --category, or exclude it."
        )
    durations = [column for column in measured if column.style.unit in DURATIONS]
    for in_hours, seconds in ((False, "90"), (True, "5,400")):
        if names := [column.name for column in durations if (column.style.unit == HOURS_AND_MINUTES) == in_hours]:
            yield f"Read as durations in seconds, with 1:30 as {seconds}: {listing(names)}."
    if "group" in roles.side and not settings.group:
        yield (
            f"Rows with the same {roles.side['group']} stay in one fold, so that none is tested on its near-copy. "
            "The group setting names another column for that."
        )
