"""Find a table's columns in one of its files, and how that file writes each of them."""

import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from attrs import evolve

from eigenline.core import Array
from eigenline.errors import InputError, option
from eigenline.schemas.contract import Contract
from eigenline.schemas.settings import Settings
from eigenline.sources.columns import decided
from eigenline.sources.columns.codes import Codes, ranges_of, without_codes
from eigenline.sources.columns.convert import Binding
from eigenline.sources.columns.names import Lookup
from eigenline.sources.columns.profile import ColumnProfile, in_full
from eigenline.sources.columns.roles import Roles, declared_categories
from eigenline.sources.messy import dates
from eigenline.sources.messy.numbers import DURATIONS, Style
from eigenline.sources.source import ReadOptions, Source, is_text
from eigenline.words import listing, quoted

_HUNDREDFOLD = 20  # a ratio of sizes past which one file has percents and the other fractions


def bind(
    source: Source,
    number: int,
    profiles: Mapping[int, ColumnProfile],
    roles: Roles,
    settings: Settings,
    read_options: ReadOptions,
    first: Sequence[Binding],
) -> Binding:
    """Return where one file has the table's columns, and how it writes them. ``first`` is the first file's, if any."""
    lookup = Lookup(source.names, source.where)
    found = dict(zip(roles.numeric, lookup.find_all(roles.numeric), strict=True))
    beside = {role: lookup.find(name) for role, name in roles.side.items()}
    labels = dict(zip(roles.text, lookup.find_all(roles.text), strict=True))
    absent = [name for name, at in (found | labels).items() if at is None]
    absent += [roles.side[role] for role, at in beside.items() if at is None]
    if absent:
        raise InputError(
            f"{source.where} is missing {listing(map(quoted, absent))}. Add or rename the "
            f"{'columns' if len(absent) > 1 else 'column'}; "
            f"it has {listing(quoted(name) for name in source.names if name)}."
        )
    numeric = {name: at for name, at in found.items() if at is not None}
    side = {role: at for role, at in beside.items() if at is not None}
    declared = declared_categories(lookup, settings, read_options)
    kinds = {role: _side_kind(role, profiles[at], settings, at in declared) for role, at in side.items()}
    if kinds.get("period") == "count" and not first and not source.head_is_whole:  # 1990.25 may be far below 1990
        kinds["period"] = _side_kind("period", in_full([source], profiles, [side["period"]])[side["period"]], settings)
    if first:
        if first[0].side_kinds.get("id") == "whole" and kinds["id"] != "whole":
            raise InputError(f"{source.where} has text ids, and the first file whole numbers. Save them alike.")
        kinds = dict(first[0].side_kinds)
    as_numbers = [*numeric.values(), *(at for role, at in side.items() if kinds[role] in ("number", "count"))]
    measured = numeric | ({roles.side["target"]: side["target"]} if kinds.get("target") == "number" else {})
    styles = {at: profiles[at].style for at in as_numbers}
    styles |= {at: _style(name, profiles[at], read_options) for name, at in measured.items() if styles[at].unit}
    codes = {
        measured[name]: listed
        for name, listed in decided.recalled(decided.CODES, read_options).items()
        if name in measured
    }
    source.read_options |= decided.about_columns(read_options) | _signs(
        source, measured, profiles, styles, codes, read_options
    )
    with_na = {lookup.find(name) for name in decided.recalled(decided.NA_IS_A_LEVEL, read_options)}
    watched = [at for name in sorted(roles.unsure - set(numeric)) if (at := lookup.find(name)) is not None]
    order = _date_order(source, side["time"], settings, read_options) if kinds.get("time") == "date" else None
    text = {name: at for name, at in labels.items() if at is not None}
    contract = first[0].contract if first else Contract.of(numeric)
    return Binding(
        source,
        number,
        numeric,
        side,
        text,
        watched,
        styles,
        kinds,
        order,
        settings,
        contract,
        codes,
        {at for at in with_na if at is not None},
    )


def _style(name: str, profile: ColumnProfile, read_options: ReadOptions) -> Style:
    """Return how this file writes a column. What 1:30 means is as the first file showed."""
    earlier = remembered_sign(name, read_options)
    return evolve(profile.style, unit=earlier) if {earlier, profile.style.unit} <= {*DURATIONS} else profile.style


def _signs(
    source: Source,
    measured: Mapping[str, int],
    profiles: Mapping[int, ColumnProfile],
    styles: Mapping[int, Style],
    codes: Codes,
    read_options: ReadOptions,
) -> dict[str, str]:
    """Return what to remember of the columns' signs and units. Refuses a file that contradicts an earlier one."""
    if not measured:
        return {}
    head = np.array([profiles[at].values for at in measured.values()]).T
    head = without_codes(head, {column: codes[at] for column, at in enumerate(measured.values()) if at in codes})[0]
    signs = {name: styles[at].unit for name, at in measured.items()}
    return agreeing_signs(source.where, signs, np.abs(ranges_of(head)).mean(0), read_options)


def _side_kind(role: str, profile: ColumnProfile, settings: Settings, is_category: bool = False) -> str:
    """Return how a side column is read: as "text", "number", "count", "whole" or "date"."""
    if profile.kind == "other":
        raise InputError(f"The {role} column {quoted(profile.name)} is of type {profile.cells.type}. Choose another.")
    if role == "time":
        compact = profile.kind == "number" and all(map(dates.is_compact_date, profile.texts))
        return "number" if profile.kind == "number" and not compact else "date"
    if role in ("weight", "count"):
        return "number"
    if role == "period" and profile.kind == "number" and not profile.is_yes_or_no:
        return "number" if (profile.present % 1).any() else "count"
    if role == "target":
        if settings.task != "auto":
            return "number" if settings.task == "regression" else "text"
        return "number" if profile.kind == "number" and not (profile.has_worded_classes or is_category) else "text"
    return "whole" if role == "id" and pa.types.is_signed_integer(profile.cells.type) else "text"


def _date_order(source: Source, position: int, settings: Settings, read_options: ReadOptions) -> str | None:
    """Return the order of day and month in the time column, or None if that does not matter.

    It reads on until a cell proves one, and raises InputError if the dates stay ambiguous.
    """
    if settings.dates != "auto":
        source.read_options["dates"] = settings.dates
        return settings.dates
    column = source.head().column(position)
    if not is_text(column.type) or not dates.has_year_last(column):
        return None
    doubtful = ""
    for cells in source.read_all([position]):
        order, example = dates.order_shown(cells.column(position))
        if order:
            source.read_options["dates"] = order
            source.facts.append(f"dates {order}")
            return order
        doubtful = doubtful or example
    if doubtful and "dates" not in read_options:
        raise InputError(
            f"{source.where}, column {quoted(source.names[position])}: {quoted(doubtful)} is ambiguous, as it can be "
            f"read in more than one order. Use {option('dates', 'day-first')}, month-first or year-first."
        )
    return read_options.get("dates")


def remembered_sign(name: str, earlier: ReadOptions) -> str:
    """Return the sign or unit that a column had in earlier files, if any."""
    return earlier.get(f"sign of {name}", "").rpartition(" ")[0]


def agreeing_signs(where: str, signs: Mapping[str, str], sizes: Array, earlier: ReadOptions) -> dict[str, str]:
    """Return what to remember of each column's sign and size. Raises InputError if that contradicts ``earlier``."""
    found = {}
    for (name, sign), size in zip(signs.items(), sizes.tolist(), strict=True):
        key = f"sign of {name}"
        if key in earlier and size > 0:
            earlier_sign, _, earlier_size = earlier[key].rpartition(" ")
            _check(f"{where}, column {quoted(name)}", {earlier_sign: float(earlier_size), sign: size})
        if size > 0 and (sign or size < 1):  # no other plain column can contradict a sign
            found[key] = f"{sign} {size:.3g}"
    return found


def _check(where: str, sizes: Mapping[str, float]) -> None:
    """Raise InputError if a column has percents in one file and fractions in another, or two different units."""
    if set(sizes) == {"%", ""} and sizes["%"] > _HUNDREDFOLD * sizes[""]:
        raise InputError(
            f"{where} has percents such as {sizes['%']:.3g}% in one file, and fractions such as {sizes['']:.3g} in "
            "another (a workbook stores 20% as 0.2). Save this file as the first was saved."
        )
    if (
        len(sizes) == 2 and all(sizes) and len({unicodedata.category(sign[-1]) == "Sc" for sign in sizes}) == 1
    ):  # $ may be usd
        first, this = sizes
        raise InputError(f"{where} is in {this}, and the first file's is in {first}. Convert it to one unit.")
