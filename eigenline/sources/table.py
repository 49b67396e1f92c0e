"""One or more files, or a frame, as one table: open them, give the columns their roles, and match them by name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from attrs import evolve, frozen

from eigenline.core.lags import lagged_names
from eigenline.errors import InputError
from eigenline.schemas.contract import Contract
from eigenline.schemas.settings import Settings
from eigenline.sources import decided
from eigenline.sources.block import FILE_SHIFT, Block
from eigenline.sources.codes import Codes, ranges_of, without_codes
from eigenline.sources.convert import Binding
from eigenline.sources.delimited import Delimited
from eigenline.sources.files import File, find, kind_of
from eigenline.sources.frames import Frame
from eigenline.sources.grid import Sheet, Transposed
from eigenline.sources.long import Widened, is_long
from eigenline.sources.long_signs import refuse_long
from eigenline.sources.messy import dates
from eigenline.sources.messy.numbers import DURATIONS, Style
from eigenline.sources.messy.signs import agreeing_signs, remembered_sign
from eigenline.sources.names import Lookup
from eigenline.sources.partitions import with_partitions
from eigenline.sources.profile import ColumnProfile, in_full, profiles_of
from eigenline.sources.read_log import ReadLog
from eigenline.sources.roles import Roles, assign_roles, declared_categories, notes_on_roles
from eigenline.sources.snapshot import Snapshot, SnapshotSource
from eigenline.sources.source import Settled, Source, is_text
from eigenline.sources.statistical import READERS, statistical_file
from eigenline.sources.typed import Feather, JsonLines, Parquet
from eigenline.words import listing, quoted

SOURCES: dict[str, Callable[[File, Settings, Settled], Source]] = {
    "text": Delimited,
    "workbook": Sheet,
    "parquet": Parquet,
    "feather": Feather,
    "json": JsonLines,
    **dict.fromkeys(READERS, statistical_file),
}
_PAGES_OF_A_COLUMN = 3_000_000  # bytes: Parquet's dictionary, and a page both packed and unpacked


@frozen(eq=False)
class Piece:
    """What one thread or worker reads by itself: a file, or a part of one."""

    binding: Binding
    parts: Sequence[int]

    @property
    def held_bytes(self) -> int:
        """About what its reader holds at a time."""
        source = self.binding.source
        return len(source.names) * min(8 * source.rows_estimate // len(source.first_rows), _PAGES_OF_A_COLUMN)

    @property
    def first_position(self) -> int:
        return (self.binding.number << FILE_SHIFT) + self.binding.source.first_rows[self.parts[0]]

    def blocks(self, findings: ReadLog | None = None) -> Iterator[Block]:
        for part in self.parts:
            yield from self.binding.blocks(part, findings)


@frozen(eq=False)
class Table:
    files: list[File]
    bindings: list[Binding]
    roles: Roles
    lags: int
    notes: list[str]
    target_head: ColumnProfile | None
    snapshot: Snapshot | None = None  # in place of files

    @property
    def inputs(self) -> list[str]:
        return [self.snapshot.location] if self.snapshot else [file.location for file in self.files]

    @property
    def contract(self) -> Contract:
        return self.bindings[0].contract

    @property
    def columns(self) -> list[str]:
        """The names of a block's columns."""
        return lagged_names(self.roles.numeric, self.lags)

    @property
    def pieces(self) -> list[Piece]:
        parts = [(binding, range(len(binding.source.first_rows))) for binding in self.bindings]
        if self.lags:  # a row needs the ones before it
            return [Piece(binding, each) for binding, each in parts]
        return [Piece(binding, [part]) for binding, each in parts for part in each]

    @property
    def where(self) -> str:
        return self.bindings[0].source.where + (f" and {more} more" if (more := len(self.bindings) - 1) else "")

    @property
    def settled(self) -> dict[str, str]:
        return {key: value for binding in reversed(self.bindings) for key, value in binding.source.settled.items()}

    @property
    def facts(self) -> list[str]:
        return list(dict.fromkeys(fact for binding in self.bindings for fact in binding.source.facts))

    def keeping(self, numeric: Sequence[str], text: Sequence[str] = ()) -> "Table":
        """The same table with fewer columns read."""
        bindings = [
            evolve(
                each,
                numeric={name: each.numeric[name] for name in numeric},
                text={name: each.text[name] for name in text},
            )
            for each in self.bindings
        ]
        return evolve(self, bindings=bindings, roles=evolve(self.roles, numeric=list(numeric), text=text))

    def unweighted(self) -> "Table":
        """Return the same table with no weight and no count read."""
        kept = self.roles.side.keys() - {"weight", "count"}
        bindings = [evolve(each, side={role: each.side[role] for role in kept}) for each in self.bindings]
        side = {role: name for role, name in self.roles.side.items() if role in kept}
        return evolve(self, bindings=bindings, roles=evolve(self.roles, side=side))

    def under(self, contract: Contract) -> "Table":
        """The same table with another contract to enforce, for which it may have to read more columns."""
        bindings, as_text = (
            [],
            [*contract.unique, *(name for name in contract.demanding if name not in self.roles.numeric)],
        )
        for each in self.bindings:
            lookup = Lookup(each.source.names, each.source.where)
            text = each.text | {name: lookup.require(name, "in the data set's checks") for name in as_text}
            bindings.append(evolve(each, text=text, contract=contract))
        return evolve(self, bindings=bindings)


def open_table(
    origin: Sequence[str] | Any,
    settings: Settings,
    expected: Roles | None = None,
    earlier: Settled | None = None,
) -> Table:
    """Look at the start of each file, given a list of paths; or at a frame. It must have any ``expected`` columns."""
    files, settled = find(origin) if isinstance(origin, list | tuple) else [], dict(earlier or {})
    bindings: list[Binding] = []
    notes, target_head = list[str](), None
    roles, snapshot = expected, origin if isinstance(origin, Snapshot) else None
    settled |= snapshot.settled if snapshot else {}
    sources = list(_sources(files or [None], origin, settings, settled))
    as_opened = sources[0].settled  # with the types that the source declares
    if settings.names_from and (not expected or is_long(sources[0], settings)):
        sources = [Widened(sources, settings, settled, expected)]
    for number, source in enumerate(sources):
        profiles = profiles_of(source, settings.decimal != "auto")
        if roles is None:
            settled = as_opened | settled
            roles = assign_roles(sources, profiles, settings, settled)
            settled |= _na_levels(profiles, roles, settled)
            _refuse_a_matrix(source, [each for each in profiles.values() if each.name not in roles.excluded])
            notes += notes_on_roles(roles, profiles, settings)
        elif expected and not number:
            roles = _present(expected, source, settings)
            absent = [f"{name} ({role})" for role, name in expected.side.items() if role not in roles.side]
            notes += [f"Absent from this table: {listing(absent)}."] if absent else []
        if not number and not isinstance(source, Widened):
            refuse_long(source, profiles, roles, settings, expected)
        if len(roles.numeric) + len(roles.text) < 2:
            raise too_few_columns(source.where, roles.numeric, roles.excluded)
        bindings.append(_bind(source, number, profiles, roles, settings, settled, bindings[:1]))
        if not number and "target" in roles.side:
            target_head = profiles[bindings[0].side["target"]]
        settled = source.settled | settled
        known = {*bindings[-1].numeric.values(), *bindings[-1].text.values(), *bindings[-1].side.values()}
        left_out = Lookup(source.names, source.where).find_all(list(roles.excluded))
        unknown = sorted(set(profiles) - source.partitions - known - set(left_out) - set(source.indexes))
        extra = [source.names[at] for at in unknown]
        if extra and not expected and any(profiles[at].kind == "number" for at in unknown):
            raise InputError(
                f"{source.where} has {listing(map(quoted, extra))}, and {bindings[0].source.where} does not. "
                "Files that are read as one table need the same columns."
            )
        notes += [f"Ignored as not part of the model: {listing(extra)}."] if extra else []
    assert roles is not None
    return Table(files, bindings, roles, settings.lags, list(dict.fromkeys(notes)), target_head, snapshot)


def _sources(files: Sequence[File | None], frame: Any, settings: Settings, settled: Settled) -> Iterator[Source]:
    whole = SnapshotSource if isinstance(frame, Snapshot) else Frame
    for file in files:
        source = SOURCES[kind_of(file)](file, settings, settled) if file else whole(frame, settings, settled)
        settled = {**source.settled, **settled}
        yield Transposed(source, settings) if settings.transpose else with_partitions(source)


def too_few_columns(where: str, numeric: Sequence[str], excluded: Mapping[str, str]) -> InputError:
    found = f"only one numeric column that varies, {quoted(numeric[0])}" if numeric else "no numeric column that varies"
    reasons = listing(f"{quoted(name)} ({reason})" for name, reason in excluded.items())
    remedy = "If it is misread, pass --delimiter, --header or --include."
    if excluded:
        remedy = f"Left out: {reasons}. {remedy}"
    if numeric and excluded:
        remedy += " If it is long, with a row for each value, pass --names-from and --values-from."
    return InputError(f"{where} has {found}, and PCA needs two. {remedy}")


def _refuse_a_matrix(source: Source, columns: Sequence[ColumnProfile]) -> None:
    """Correlations or covariances, whole or as a triangle, are what PCA makes of a table, and no table."""
    size = len(columns[0].cells) if columns else 0
    if not 3 <= size <= len(columns) or (source.head_is_whole and size < len(columns)):
        return
    corner = np.array([column.values[:size] for column in columns[:size]])
    with np.errstate(all="ignore"):
        scaled = np.where(np.isnan(corner), corner.T, corner) / np.sqrt(np.outer(corner.diagonal(), corner.diagonal()))
        symmetric = np.allclose(scaled, scaled.T, atol=0.011) and (np.abs(scaled) < 1.001).all()
    if symmetric and np.count_nonzero(scaled) > size:
        raise InputError(
            f"{source.where} is a correlation or covariance matrix: it is square and symmetric. "
            "Pass the table that it was computed from, with one row for each observation."
        )


def _present(expected: Roles, source: Source, settings: Settings) -> Roles:
    """New rows need not bring a target or a label, nor an id that was only inferred."""
    lookup = Lookup(source.names, source.where)
    required = {role for role in ("id", "group", "time") if getattr(settings, role)}
    side = {role: name for role, name in expected.side.items() if role in required or lookup.find(name) is not None}
    return evolve(expected, side=side)


def _bind(
    source: Source,
    number: int,
    profiles: Mapping[int, ColumnProfile],
    roles: Roles,
    settings: Settings,
    settled: Settled,
    first: Sequence[Binding],
) -> Binding:
    lookup = Lookup(source.names, source.where)
    found = dict(zip(roles.numeric, lookup.find_all(roles.numeric), strict=True))
    beside = {role: lookup.find(name) for role, name in roles.side.items()}
    labels = dict(zip(roles.text, lookup.find_all(roles.text), strict=True))
    absent = [name for name, at in (found | labels).items() if at is None]
    absent += [roles.side[role] for role, at in beside.items() if at is None]
    if absent:
        raise InputError(
            f"{source.where} is missing {listing(map(quoted, absent))}. Add or rename the "
            f"column{'s' * (len(absent) > 1)}; it has {listing(quoted(name) for name in source.names if name)}."
        )
    numeric = {name: at for name, at in found.items() if at is not None}
    side = {role: at for role, at in beside.items() if at is not None}
    declared = declared_categories(lookup, settings, settled)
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
    styles |= {at: _style(name, profiles[at], settled) for name, at in measured.items() if styles[at].unit}
    codes = {measured[name]: own for name, own in decided.recalled(decided.CODES, settled).items() if name in measured}
    source.settled |= decided.about_columns(settled) | _signs(source, measured, profiles, styles, codes, settled)
    with_na = {lookup.find(name) for name in decided.recalled(decided.NA_IS_A_LEVEL, settled)}
    watched = [at for name in sorted(roles.unsure - set(numeric)) if (at := lookup.find(name)) is not None]
    order = _date_order(source, side["time"], settings, settled) if kinds.get("time") == "date" else None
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


def _na_levels(profiles: Mapping[int, ColumnProfile], roles: Roles, settled: Settled) -> dict[str, str]:
    """What to remember of the text columns in which NA is a value, such as North America or Namibia."""
    declared, names = decided.recalled(decided.LEVELS, settled), {*roles.text, *roles.side.values()}
    coded = (
        each.name
        for each in profiles.values()
        if each.name in names and (each.has_letter_codes or "NA" in declared.get(each.name, ()))
    )
    return decided.stored(decided.NA_IS_A_LEVEL, dict.fromkeys(coded, ()))


def _style(name: str, profile: ColumnProfile, settled: Settled) -> Style:
    """How this file writes a column. What 1:30 means is as the first file showed."""
    earlier = remembered_sign(name, settled)
    return evolve(profile.style, unit=earlier) if {earlier, profile.style.unit} <= {*DURATIONS} else profile.style


def _signs(
    source: Source,
    measured: Mapping[str, int],
    profiles: Mapping[int, ColumnProfile],
    styles: Mapping[int, Style],
    codes: Codes,
    settled: Settled,
) -> dict[str, str]:
    """What to remember of the columns' signs and units. Refuses a file that contradicts an earlier one."""
    if not measured:
        return {}
    head = np.array([profiles[at].values for at in measured.values()]).T
    head = without_codes(head, {column: codes[at] for column, at in enumerate(measured.values()) if at in codes})[0]
    signs = {name: styles[at].unit for name, at in measured.items()}
    return agreeing_signs(source.where, signs, np.abs(ranges_of(head)).mean(0), settled)


def _side_kind(role: str, profile: ColumnProfile, settings: Settings, is_category: bool = False) -> str:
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


def _date_order(source: Source, position: int, settings: Settings, settled: Settled) -> str | None:
    if settings.dates != "auto":
        source.settled["dates"] = settings.dates
        return settings.dates
    column = source.head().column(position)
    if not is_text(column.type) or not dates.has_year_last(column):
        return None
    doubtful = ""
    for part in range(len(source.first_rows)):
        for cells in source.read(part, [position], ()):
            order, example = dates.order_shown(cells.column(position))
            if order:
                source.settled["dates"] = order
                source.facts.append(f"dates {order}")
                return order
            doubtful = doubtful or example
    if doubtful and "dates" not in settled:
        raise InputError(
            f"{source.where}, column {quoted(source.names[position])}: {quoted(doubtful)} is ambiguous, as it can be "
            "read in more than one order. Pass --dates day-first, month-first or year-first."
        )
    return settled.get("dates")
