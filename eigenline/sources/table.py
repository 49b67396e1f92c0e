"""One or more files, or a frame, as one table: open them, give the columns their roles, and match them by name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from eigenline.core.lags import lagged_names
from eigenline.errors import InputError, option
from eigenline.schemas.contract import Contract
from eigenline.schemas.settings import Settings
from eigenline.sources.block import FILE_SHIFT, Block
from eigenline.sources.changes import Changes
from eigenline.sources.columns import decided
from eigenline.sources.columns.binding import bind
from eigenline.sources.columns.convert import Binding
from eigenline.sources.columns.names import Lookup
from eigenline.sources.columns.profile import ColumnProfile, profiles_of
from eigenline.sources.columns.roles import SIDE_ROLES, Roles, assign_roles, notes_on_roles
from eigenline.sources.files.delimited import Delimited
from eigenline.sources.files.grid import Sheet, Transposed
from eigenline.sources.files.npy import Npy
from eigenline.sources.files.opening import File, find, kind_of
from eigenline.sources.files.partitions import with_partitions
from eigenline.sources.files.statistical import READERS, statistical_file
from eigenline.sources.files.typed import Feather, JsonLines, Parquet
from eigenline.sources.frames import Frame, SparseMatrix
from eigenline.sources.long import Widened, is_long
from eigenline.sources.long_signs import refuse_long
from eigenline.sources.read_log import ReadLog
from eigenline.sources.snapshot import Snapshot, SnapshotSource
from eigenline.sources.source import ReadOptions, Source, is_text
from eigenline.sources.vectors import vectors_in, with_known_vectors, with_vectors_found
from eigenline.words import listing, quoted

SOURCES: dict[str, Callable[[File, Settings, ReadOptions], Source]] = {
    "text": Delimited,
    "workbook": Sheet,
    "parquet": Parquet,
    "feather": Feather,
    "json": JsonLines,
    "npy": Npy,
    **dict.fromkeys(READERS, statistical_file),
}
_PAGES_OF_A_COLUMN = 3_000_000  # bytes: Parquet's dictionary, and a page both packed and unpacked


@frozen(eq=False)
class Piece:
    """What one thread or worker reads by itself: a file, or a part of one."""

    binding: Binding
    parts: Sequence[int]
    changes: Changes | None = None

    @property
    def held_bytes(self) -> int:
        """Return about how many bytes its reader holds at a time."""
        source = self.binding.source
        return len(source.names) * min(8 * source.rows_estimate // len(source.first_rows), _PAGES_OF_A_COLUMN)

    @property
    def first_position(self) -> int:
        """Return the position of its first row in the table (see `block.FILE_SHIFT`)."""
        return (self.binding.number << FILE_SHIFT) + self.binding.source.first_rows[self.parts[0]]

    def blocks(self, findings: ReadLog | None = None) -> Iterator[Block]:
        """Return its rows in blocks. With ``findings``, every cell is checked as well."""
        blocks = (block for part in self.parts for block in self.binding.blocks(part, findings))
        return self.changes.of(blocks) if self.changes else blocks


@frozen(eq=False)
class Table:
    """An opened table: its sources, bound to the columns' roles. Only their first rows have been read."""

    files: list[File]
    bindings: list[Binding]
    roles: Roles
    lags: int
    notes: list[str]
    target_head: ColumnProfile | None
    snapshot: Snapshot | None = None  # in place of files
    changes: Sequence[Changes] = ()  # for each piece, if the rows are read as changes
    first_rows: int = 0  # how many of them then have no row before them
    latest: pd.DataFrame | None = None  # and the last values of each series, from which the next night goes on

    @property
    def inputs(self) -> list[str]:
        """Return the locations of its files, or of its snapshot."""
        return [self.snapshot.origin.location] if self.snapshot else [file.location for file in self.files]

    @property
    def contract(self) -> Contract:
        """Return the contract that its rows are checked against."""
        return self.bindings[0].contract

    @property
    def columns(self) -> list[str]:
        """Return the names of a block's numeric columns, lagged copies included."""
        return lagged_names(self.roles.numeric, self.lags)

    @property
    def pieces(self) -> list[Piece]:
        """Return the pieces that can be read independently, in order. With lags, a file is one piece."""
        parts = [(binding, range(len(binding.source.first_rows))) for binding in self.bindings]
        if self.lags:  # a row needs the ones before it
            return [Piece(binding, numbers) for binding, numbers in parts]
        pieces = [Piece(binding, [part]) for binding, numbers in parts for part in numbers]
        return [evolve(piece, changes=changes) for piece, changes in zip_longest(pieces, self.changes)]

    @property
    def where(self) -> str:
        """Return the table's name for messages: its first file, and how many more there are."""
        return self.bindings[0].source.where + (f" and {more} more" if (more := len(self.bindings) - 1) else "")

    @property
    def read_options(self) -> dict[str, str]:
        """Return what its files showed of how to read them, such as the decimal mark. The first file wins."""
        return {key: value for binding in reversed(self.bindings) for key, value in binding.source.read_options.items()}

    @property
    def facts(self) -> list[str]:
        """Return the distinct phrases that say how its files were read."""
        return list(dict.fromkeys(fact for binding in self.bindings for fact in binding.source.facts))

    def keeping(self, numeric: Sequence[str], text: Sequence[str] = ()) -> "Table":
        """Return the same table, reading only these numeric and text columns beside its side columns."""
        bindings = [
            evolve(
                binding,
                numeric={name: binding.numeric[name] for name in numeric},
                text={name: binding.text[name] for name in text},
            )
            for binding in self.bindings
        ]
        return evolve(self, bindings=bindings, roles=evolve(self.roles, numeric=list(numeric), text=text))

    def unweighted(self) -> "Table":
        """Return the same table with no weight and no count read."""
        kept = self.roles.side.keys() - {"weight", "count"}
        bindings = [evolve(binding, side={role: binding.side[role] for role in kept}) for binding in self.bindings]
        side = {role: name for role, name in self.roles.side.items() if role in kept}
        return evolve(self, bindings=bindings, roles=evolve(self.roles, side=side))

    def under(self, contract: Contract) -> "Table":
        """Return the same table with another contract to enforce, for which it may have to read more columns."""
        bindings, as_text = (
            [],
            [*contract.unique, *(name for name in contract.demanding if name not in self.roles.numeric)],
        )
        for binding in self.bindings:
            lookup = Lookup(binding.source.names, binding.source.where)
            text = binding.text | {name: lookup.require(name, "in the data set's checks") for name in as_text}
            bindings.append(evolve(binding, text=text, contract=contract))
        return evolve(self, bindings=bindings)


def open_table(
    origin: Sequence[str] | Any,
    settings: Settings,
    expected: Roles | None = None,
    earlier: ReadOptions | None = None,
) -> Table:
    """Return the table in a list of paths, a frame or a snapshot, after looking at its first rows.

    Its columns are given their roles, unless these are ``expected``. ``earlier`` is what other files have shown of how
    to read it.
    """
    files, read_options = find(origin) if isinstance(origin, list | tuple) else [], dict(earlier or {})
    bindings: list[Binding] = []
    notes, target_head = list[str](), None
    roles, snapshot = expected, origin if isinstance(origin, Snapshot) else None
    read_options |= snapshot.origin.settled if snapshot else {}
    sources = list(_sources(files or [None], origin, settings, read_options))
    if not settings.names_from:
        sources = _with_vectors(sources, settings, expected, read_options)
    as_opened = sources[0].read_options  # with the types that the source declares
    if settings.names_from and (not expected or is_long(sources[0], settings)):
        sources = [Widened(sources, settings, read_options, expected)]
    for number, source in enumerate(sources):
        profiles = profiles_of(source, settings.decimal != "auto")
        profiles = {at: profile for at, profile in profiles.items() if at not in source.vectors}  # read as elements
        if roles is None:
            read_options = as_opened | read_options
            roles = assign_roles(sources, profiles, settings, read_options)
            read_options |= _na_levels(profiles, roles, read_options)
            _refuse_a_matrix(source, [profile for profile in profiles.values() if profile.name not in roles.excluded])
            notes += notes_on_roles(roles, profiles, settings)
        elif expected and not number:
            roles = _present(expected, source, settings)
            absent = [f"{name} ({role})" for role, name in expected.side.items() if role not in roles.side]
            notes += [f"Absent from this table: {listing(absent)}."] if absent else []
        if not number and not isinstance(source, Widened):
            refuse_long(source, profiles, roles, settings, expected)
        if len(roles.numeric) + len(roles.text) < 2:
            raise too_few_columns(source.where, roles.numeric, roles.excluded)
        bindings.append(bind(source, number, profiles, roles, settings, read_options, bindings[:1]))
        if not number and "target" in roles.side:
            target_head = profiles[bindings[0].side["target"]]
        read_options = source.read_options | read_options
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


def _sources(
    files: Sequence[File | None], frame: Any, settings: Settings, read_options: ReadOptions
) -> Iterator[Source]:
    whole = SnapshotSource if isinstance(frame, Snapshot) else SparseMatrix if hasattr(frame, "tocsr") else Frame
    for file in files:
        source = SOURCES[kind_of(file)](file, settings, read_options) if file else whole(frame, settings, read_options)
        read_options = {**source.read_options, **read_options}
        is_on_its_side = settings.transpose and not isinstance(source, Npy)  # which turns itself
        yield Transposed(source, settings) if is_on_its_side else with_partitions(source)


def _with_vectors(
    sources: list[Source], settings: Settings, expected: Roles | None, read_options: ReadOptions
) -> list[Source]:
    """Return the sources with the elements of their vectors. A model says which those are, or else the first file."""
    if expected:
        return [with_known_vectors(file, vectors_in(read_options), expected.numeric) for file in sources]
    roles = [name for role in SIDE_ROLES if (name := getattr(settings, role))]
    first = with_vectors_found(sources[0], [*roles, *settings.exclude])
    return [first, *(with_known_vectors(file, vectors_in(first.read_options), first.names) for file in sources[1:])]


def too_few_columns(where: str, numeric: Sequence[str], excluded: Mapping[str, str]) -> InputError:
    """Return the error for a table with under two usable columns, which lists those left out and why."""
    found = f"only one numeric column that varies, {quoted(numeric[0])}" if numeric else "no numeric column that varies"
    reasons = listing(f"{quoted(name)} ({reason})" for name, reason in excluded.items())
    remedy = f"If it is misread, use {option('delimiter')}, {option('header')} or {option('include')}."
    if excluded:
        remedy = f"Left out: {reasons}. {remedy}"
    if numeric and excluded:
        remedy += f" If it is long, with a row for each value, use {option('names_from')} and {option('values_from')}."
    return InputError(f"{where} has {found}, and PCA needs two. {remedy}")


def _refuse_a_matrix(source: Source, columns: Sequence[ColumnProfile]) -> None:
    """Raise InputError if the table is a correlation or covariance matrix, whole or as a triangle."""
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
    """Return the expected roles without those that new rows may lack, such as a target, label or inferred id."""
    lookup = Lookup(source.names, source.where)
    required = {role for role in ("id", "group", "time") if getattr(settings, role)}
    side = {role: name for role, name in expected.side.items() if role in required or lookup.find(name) is not None}
    return evolve(expected, side=side)


def _na_levels(profiles: Mapping[int, ColumnProfile], roles: Roles, read_options: ReadOptions) -> dict[str, str]:
    """Return what to remember of the text columns in which NA is a value, such as North America or Namibia."""
    declared, names = decided.recalled(decided.LEVELS, read_options), {*roles.text, *roles.side.values()}
    coded = [profile.name for profile in profiles.values() if profile.name in names and profile.has_letter_codes]
    for profile in (
        profile for profile in profiles.values() if profile.name in declared and is_text(profile.cells.type)
    ):
        if "NA" in (*declared[profile.name], *profile.cells.to_pylist()):
            coded.append(profile.name)
    return decided.stored(decided.NA_IS_A_LEVEL, dict.fromkeys(coded, ()))
