"""Hold a table to the user's own pandera schema, in a pass of its own, and say where it fails."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate

import pandas as pd
import pandera.pandas as pa
from attrs import evolve, frozen

from eigenline.errors import SetupError
from eigenline.schemas.settings import Settings
from eigenline.schemas.user_schema import Breach, SchemaName, UserSchema, levels_of, needs_all_rows
from eigenline.sources.columns import decided
from eigenline.sources.columns.as_declared import Declared, declared_columns, frame_of
from eigenline.sources.columns.names import Lookup, folded
from eigenline.sources.columns.roles import SIDE_ROLES
from eigenline.sources.files.opening import absolute, filesystem
from eigenline.sources.source import Cells, Source
from eigenline.sources.table import Piece, Table
from eigenline.sources.visiting import Visitor
from eigenline.words import count, listing, quoted

_EXAMPLES, _MOST_CHECKS = 3, 20


@frozen(eq=False)
class _Visited:
    """What one piece showed. Its rows are numbered from 0."""

    rows: int
    breaches: list[Breach]
    kept: list[pd.DataFrame]  # the columns whose checks need all rows


def schema_named(setting: str) -> UserSchema:
    """Return the schema of the setting: the Python object that it carries, or what its file holds."""
    if isinstance(setting, SchemaName):
        return setting.schema
    system, path = filesystem(absolute(setting))
    try:
        return UserSchema.parse(system.cat_file(path), setting)
    except OSError as error:
        raise SetupError(f"The schema {setting} cannot be read: {error.strerror or error}. Check its path.") from None


def declared_levels(schema: UserSchema, table: Table) -> dict[str, str]:
    """Return the new entries for ``read_options`` that say which columns the schema declares to be no numbers."""
    source, levels = table.bindings[0].source, {}
    for position, column in _found(schema, source).values():
        if schema.kind_of(column) in ("text", "category"):
            is_ordered = getattr(column.dtype, "ordered", False)
            levels[source.names[position]] = list(map(str, levels_of(column))) if is_ordered else []
    return {
        key: value for key, value in decided.stored(decided.LEVELS, levels).items() if key not in table.read_options
    }


def filtered_out(schema: UserSchema, table: Table, settings: Settings) -> list[str]:
    """Return the columns that a schema with ``strict="filter"`` drops, and that no setting speaks of yet."""
    if schema.definition.strict != "filter":
        return []
    named = [*settings.exclude, *settings.include, *(getattr(settings, role) for role in SIDE_ROLES)]
    taken = set(map(folded, named))
    return [name for name in _not_named(schema, table.bindings[0].source) if folded(name) not in taken]


def problems_with(schema: UserSchema, table: Table, visitor: Visitor, reported: Collection[str]) -> list[str]:
    """Return the lines of an error message, or none if the table meets the schema.

    The ``reported`` columns have had their say about cells that are no numbers.
    """
    sources = [binding.source for binding in table.bindings]
    if problems := [line for source in sources for line in _about_columns(schema, source)]:
        return problems
    visited = visitor.map(partial(_visit, schema), pieces := table.pieces)
    starts = [0, *accumulate(piece.rows for piece in visited)]
    rows_by_check: dict[tuple[str, str], list[int]] = {}
    breaches = [
        evolve(breach, rows=[start + row for row in breach.rows])
        for piece, start in zip(visited, starts, strict=False)
        for breach in piece.breaches
    ]
    if not breaches and not reported and (kept := [frame for piece in visited for frame in piece.kept]):
        columns = {name: column for name, (_, column) in _found(schema, sources[0]).items()}
        breaches += schema.table_breaches(columns, pd.concat(kept, ignore_index=True))
    for breach in breaches:
        if breach.column not in reported:
            rows_by_check.setdefault((breach.column, breach.check), []).extend(breach.rows)
    for (column, check), rows in list(rows_by_check.items())[:_MOST_CHECKS]:
        shown = rows[:_EXAMPLES]
        subjects = [_subject(schema, pieces, starts, column, row) for row in shown]
        whole = f"{table.where}, column {quoted(column)}" if column else table.where
        problems += [f"{subject} fails the check {check}." for subject in subjects or [whole]]
        if more := len(rows) - len(shown):
            problems.append(f"  {count(more, 'more row')} like that.")
    if len(rows_by_check) > _MOST_CHECKS:
        problems.append(f"{count(len(rows_by_check) - _MOST_CHECKS, 'more check')} failed.")
    return [*problems, f"  Correct the table, or change {schema.name}."] if problems else []


def _found(schema: UserSchema, source: Source) -> dict[str, tuple[int, pa.Column]]:
    """Return the position and the demands of each of the schema's columns that a file has, by the schema's name."""
    columns = schema.columns_among(source.names)
    positions = Lookup(source.names, source.where).find_all(list(columns))
    return {name: (at, columns[name]) for name, at in zip(columns, positions, strict=True) if at is not None}


def _not_named(schema: UserSchema, source: Source) -> list[str]:
    """Return a file's columns that the schema does not name. A vector counts as the one column that it was."""
    known = {at for at, _ in _found(schema, source).values()} | source.indexes | source.elements
    return [name for at, name in enumerate(source.names) if name and at not in known]


def _about_columns(schema: UserSchema, source: Source) -> Iterator[str]:
    """Yield what is wrong with a file's set of columns."""
    found, columns = _found(schema, source), schema.columns_among(source.names)
    required = [*(name for name, column in columns.items() if column.required), *schema.unique_together]
    if absent := [quoted(name) for name in dict.fromkeys(required) if name not in found]:
        yield f"{source.where} is missing {listing(absent)}, which {schema.name} requires. Add or rename it."
    if schema.definition.strict is True and (extra := _not_named(schema, source)):
        yield f"{source.where} has {listing(map(quoted, extra))}, which {schema.name} does not allow. Remove it."
    positions = [at for at, _ in found.values()]
    if schema.definition.ordered and positions != sorted(positions):
        yield f"{source.where} has its columns in another order than {schema.name} requires. Reorder them."


def _to_read(schema: UserSchema, piece: Piece) -> dict[str, Declared]:
    """Return how to read each column that a check may look at."""
    source = piece.binding.source
    columns: dict[str, tuple[int, pa.Column | None]] = dict(_found(schema, source))
    if schema.sees_whole_rows:
        columns |= {name: (source.names.index(name), None) for name in _not_named(schema, source)}
    in_file_order = sorted(columns.items(), key=lambda item: item[1][0])
    return declared_columns(
        schema, {name: positions for name, positions in in_file_order if positions[0] not in source.vectors}, source
    )


def _visit(schema: UserSchema, piece: Piece) -> _Visited:
    """Check each block's cells, and return what the other checks need."""
    wanted, breaches, kept, start = _to_read(schema, piece), [], [], 0
    columns = {name: column for name, (_, column) in _found(schema, piece.binding.source).items() if name in wanted}
    needed = [name for name in columns if needs_all_rows(columns[name]) or name in schema.unique_together]
    needed = list(wanted) if schema.sees_whole_rows else needed
    for cells in _cells(piece, [column.position for column in wanted.values()]):
        frame, mistyped = frame_of(cells, wanted, piece.binding, start)
        unreadable = {breach.column for breach in mistyped}  # whose gaps would fail as well
        breaches += mistyped + [
            found for found in schema.cell_breaches(columns, frame) if found.column not in unreadable
        ]
        kept += [frame[needed]] if needed else []
        start += len(frame)
    return _Visited(start, breaches, kept)


def _cells(piece: Piece, positions: Sequence[int]) -> Iterator[Cells]:
    return (cells for part in piece.parts for cells in piece.binding.cells(part, positions))


def _subject(schema: UserSchema, pieces: Sequence[Piece], starts: Sequence[int], column: str, row: int) -> str:
    """Return where one of the table's rows is, with the column's cell as it is written. Its piece is read again."""
    number = bisect_right(starts, row) - 1
    source, row = pieces[number].binding.source, row - starts[number]
    positions = [_found(schema, source)[column][0]] if column else []
    for cells in _cells(pieces[number], positions):
        if row < len(cells.table):
            break
        row -= len(cells.table)
    if not column:
        return f"{source.where}, {cells.place(row)}"
    text = cells.column(positions[0])[row].as_py()
    if source.hand_made and isinstance(text, float):  # its reader has made a number of it already
        text = str(text).removesuffix(".0")
    return f"{source.where}, {cells.place(row)}, column {quoted(column)}: {quoted('' if pd.isna(text) else text)}"
