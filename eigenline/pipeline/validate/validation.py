"""Read a table once, and refuse it with all its faults or accept it."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from types import MappingProxyType
from typing import Any

import pandas as pd
import psutil
from attrs import evolve, frozen

from eigenline.core.cross_validation.target import looks_like_classes
from eigenline.core.moments import MOST_COLUMNS_FOR_MOMENTS
from eigenline.errors import InputError, SetupError, option
from eigenline.model.index import Structure
from eigenline.model.notes import Note
from eigenline.model.reference import InputSchema, Reference
from eigenline.pipeline.fit.directions import declared_directions
from eigenline.pipeline.fit.indexing import only_indicators, open_indicators
from eigenline.pipeline.validate import own_schema
from eigenline.pipeline.validate.changing import as_changes
from eigenline.pipeline.validate.csv_parts import in_parts, scan_parts
from eigenline.pipeline.validate.features import choose_columns
from eigenline.pipeline.validate.scanning import Scan, Scanner, combine
from eigenline.pipeline.validate.second_thoughts import second_thoughts
from eigenline.prepare.categories import MISSING, UNSEEN, Category
from eigenline.prepare.columns import EMPTY, Columns
from eigenline.prepare.stats import TableStats
from eigenline.prepare.times import time_column
from eigenline.schemas.contract import Contract
from eigenline.schemas.settings import Check, Settings
from eigenline.sources.block import Block
from eigenline.sources.columns.names import Lookup
from eigenline.sources.files.opening import content_key, sha256
from eigenline.sources.source import ReadOptions
from eigenline.sources.table import Table, open_table, too_few_columns
from eigenline.sources.vectors import vectors_in
from eigenline.sources.visiting import Visitor
from eigenline.words import count, listing, quoted, size

_LEAST_ROWS_FOR_CAP = 10  # a few new rows may all lack a value


@frozen(eq=False)
class Checked:
    """A table that has met its contract, and what one pass found in it."""

    table: Table
    stats: TableStats  # of the columns as they were read, constants included
    lines: TableStats  # the same with each row once, whatever its count or weight
    columns: Columns
    contract: Contract
    rows_by_piece: list[int]
    notes: list[str]  # the reader's
    findings: Sequence[Note]
    supplementary: Sequence[Category]  # which describe the components, and do not shape them
    sample: Block  # as in ``stats``, with the text of those too
    sha256: Callable[[], str]  # waits for the hash, which is worked out beside the other steps
    structure: Structure | None = None  # of the index that is to be fitted
    in_time_order: bool = True  # as any table is that has no times

    @property
    def rows(self) -> int:
        """Return the number of data rows that were read."""
        return sum(self.rows_by_piece)

    @cached_property
    def filled(self) -> dict[str, int]:
        """Return the number of missing cells in each column that has any."""
        missing = [*(self.rows - self.lines.digest.observed[: len(self.columns.inputs)])]
        missing += [sum(self._spellings(category, MISSING).values()) for category in self.columns.categories]
        pairs = sorted(zip(missing, self.columns.names, strict=True))  # so that a vector has its emptiest element's
        by_column = {self.columns.column_of(name): int(cells) for cells, name in pairs if cells}
        return {name: by_column[name] for name in self.columns.as_given(self.columns.names) if name in by_column}

    @cached_property
    def unseen(self) -> dict[str, dict[str | None, int]]:
        """Return, for each category that has any, the number of rows of each level that the model never saw."""
        return {
            category.name: found for category in self.columns.categories if (found := self._spellings(category, UNSEEN))
        }

    def _spellings(self, category: Category, code: int) -> dict[str | None, int]:
        return {
            text: rows for text, rows in self.lines.tallies[category.name].most_common() if category.code(text) == code
        }


def validate(
    origin: Any,
    settings: Settings,
    reference: Reference | InputSchema | None,
    checks: Mapping[str, Check] | None,
    visitor: Visitor,
    key: str | None = "",
    decided: ReadOptions = MappingProxyType({}),
) -> Checked:
    """Return the table, read once and checked, or raise an InputError with all its faults.

    ``origin`` is a list of paths, or a frame. ``key`` is its hash, or None to have that worked out. ``decided`` is
    what an earlier pass over this table showed about its columns.
    """
    known = reference.columns if reference else None
    if settings.index and not reference:
        table, structure = open_indicators(origin, settings, decided)
    else:
        read_options = reference.read_options if reference else decided
        table, structure = open_table(origin, settings, known.roles if known else None, read_options), None
    stored = reference.contract.schema if reference and checks is None else None  # a data set goes by its settings
    schema = own_schema.schema_named(settings.schema) if settings.schema else stored
    if schema and not known:
        levels, dropped = own_schema.declared_levels(schema, table), own_schema.filtered_out(schema, table, settings)
        if levels or dropped:
            settings = settings.model_copy(update={"exclude": [*settings.exclude, *dropped]})
            return validate(origin, settings, reference, checks, visitor, key, {**decided, **levels})
    table = table.under(_with_checks(reference.contract if reference else table.contract, checks, table))
    _check_fits(table, bool(settings.dask))
    content_hash = _hash_in_background(table, visitor) if key is None else lambda: key
    table, scan = scan_parts(in_parts(table, visitor), _scanner(table, settings), visitor)
    rows = sum(scan.rows)
    if scan.digest is None or (rows < 2 and not known):
        raise InputError(f"{table.where} has {'only one row' if rows else 'no rows'}. PCA needs at least two rows.")
    table, counted = _by_counts(table, scan, settings, visitor, bool(known))
    if not known and (more := second_thoughts(table, counted, settings)):
        return validate(origin, settings, reference, checks, visitor, key, {**decided, **more})

    roles = table.roles
    present, faults = dict(zip(roles.numeric, scan.digest.observed, strict=False)), scan.findings.faults
    excluded = dict(roles.excluded)
    if not known:
        excluded |= {name: EMPTY for name, cells in present.items() if not cells and not faults[name]}
    inputs = [name for name in roles.numeric if known or name not in excluded]
    read = Columns(inputs, [], {}, roles.side, excluded, table.lags, vectors=vectors_in(table.read_options))
    optional = None if settings.target else roles.side.get("target")  # a cell such as TBD is a row with no target
    problems = scan.findings.messages(
        name for name in faults if (name in read.inputs or name not in present) and name != optional
    )
    problems += _late_numbers(table, scan) + _repeats(table, scan)
    if schema:
        problems += own_schema.problems_with(schema, table, visitor, list(faults) if problems else [])
    if not problems and present and not any(present.values()) and known:
        problems.append(f"{table.where} has {count(rows, 'row')}, and not one number in them. Export it again.")
    if not problems and known and "max_missing" in settings.model_fields_set and rows >= _LEAST_ROWS_FOR_CAP:
        problems += _too_sparse(
            table, {read.column_of(name): 1 - present[name] / rows for name in read.inputs}, settings.max_missing
        )
    if problems:
        raise InputError("\n".join(problems))

    whole = counted.stats(table.columns)
    stats = whole.select(read.read_names, roles.text)
    if known:
        columns, supplementary, findings = evolve(known, side=roles.side), list[Category](), list[Note]()
    else:
        columns, supplementary, findings = choose_columns(read, stats, settings, table, structure)
        if structure:
            columns, supplementary = only_indicators(columns, supplementary, structure, table.where)
        is_one_column = len({feature.column for feature in columns.origins}) < 2 and not columns.vector_groups
        if is_one_column or len(columns.features) < 2:
            raise too_few_columns(table.where, columns.features[:1], columns.left_out)
        declared_directions(columns, settings.lower_is_better, settings.higher_is_better, table.where)
    notes = [*table.notes, *(f"{note[0].upper()}{note[1:]}." for note in dict.fromkeys(scan.findings.notes))]
    notes += schema.notes if schema else []
    contract = table.contract if known else _with_checks(columns.contract, checks, table)
    stats = stats.select(columns.read_names, columns.roles.text)
    checked = Checked(
        table.keeping(columns.inputs, columns.roles.text),
        stats,
        stats if counted is scan else scan.stats(table.columns).select(columns.read_names, columns.roles.text),
        columns,
        evolve(contract, schema=schema),
        scan.rows,
        notes,
        findings,
        supplementary,
        evolve(stats.sample, text=whole.sample.text),
        content_hash,
        structure,
        scan.time_edges == sorted(scan.time_edges),
    )
    if not columns.changes:
        return checked
    if not known and "time" not in columns.side:  # the dates that name the rows put them in order too
        timed = settings.model_copy(update={"time": time_column(columns)})
        return validate(origin, timed, reference, checks, visitor, key, decided)
    return _as_changes(checked, table, settings, reference, visitor)


def _as_changes(
    checked: Checked, as_read: Table, settings: Settings, reference: Reference | InputSchema | None, visitor: Visitor
) -> Checked:
    """Return the same table, whose values have been checked, with the statistics of its changes."""
    table = as_read.keeping(checked.columns.inputs, as_read.roles.text)
    table, columns = as_changes(table, checked.columns, reference.latest if reference else None, visitor)
    if not reference and checked.rows - table.first_rows < 2:
        raise InputError(f"{table.where} has only one row with a row before it. PCA needs at least two changes.")
    scan = visitor.reduce(_scanner(table, settings), combine, table.pieces)
    table, counted = _by_counts(table, scan, settings, visitor, bool(reference))
    whole, names, text = counted.stats(table.columns), columns.inputs, columns.roles.text
    stats, lines = whole.select(names, text), scan.stats(table.columns).select(names, text)
    if not reference and len((columns := columns.without_constants(stats)).features) < 2:
        raise too_few_columns(f"{table.where}, as changes,", columns.features, columns.left_out)
    return evolve(
        checked, table=table.keeping(names, text), stats=stats, lines=lines, columns=columns, sample=whole.sample
    )


def _by_counts(table: Table, scan: Scan, settings: Settings, visitor: Visitor, fitted: bool) -> tuple[Table, Scan]:
    """Return the table, and the scan of its rows as they shape a fit.

    That takes another pass if any row counts as more or less than one.

    New rows for a model that is ``fitted`` may all have the weight 0, and are then read without it.
    """
    if not scan.has_counts or scan.findings.faults.keys() & table.roles.side.values():
        return table, scan
    if len(table.columns) > MOST_COLUMNS_FOR_MOMENTS:
        raise InputError(
            f"{option('weight')} and {option('count')} take up to {MOST_COLUMNS_FOR_MOMENTS:,} columns. Leave it out."
        )
    counted = visitor.reduce(evolve(_scanner(table, settings), by_counts=True), combine, table.pieces)
    if counted.digest and counted.digest.count > (0 if fitted else 1):
        return table, counted
    if not fitted:
        role = "count" if "count" in table.roles.side else "weight"
        raise InputError(
            f"{table.where}: every row, or all but one, has the {role} 0. Check the column in {option(role)}."
        )
    return table.unweighted(), visitor.reduce(_scanner(table, settings), combine, table.unweighted().pieces)


def _hash_in_background(table: Table, visitor: Visitor) -> Callable[[], str]:
    def work() -> str:
        return content_key(visitor.map(sha256, table.files) if visitor.distributed else list(map(sha256, table.files)))

    if table.snapshot:
        return ThreadPoolExecutor(1).submit(table.snapshot.sha256).result
    return ThreadPoolExecutor(1).submit(work).result if table.files else str


def _check_fits(table: Table, on_a_cluster: bool) -> None:
    """Refuse work that cannot fit, before it starts."""
    rows, columns = sum(binding.source.rows_estimate for binding in table.bindings), len(table.columns)
    held_whole = columns > MOST_COLUMNS_FOR_MOMENTS
    if held_whole and on_a_cluster:
        raise SetupError(
            f"{option('dask')} takes up to {MOST_COLUMNS_FOR_MOMENTS:,} columns, and {table.where} has {columns:,}. "
            f"Leave it out."
        )
    held_rows = rows if not on_a_cluster or table.roles.side.keys() & {"time", "period"} else 0
    needed = 8 * (14 * rows * columns if held_whole else 30 * min(rows, columns) * columns + 8 * held_rows)
    if needed > (available := psutil.virtual_memory().available):
        raise SetupError(
            f"{table.where} has about {rows:,} rows of {columns:,} columns, "
            f"which needs about {size(needed)} of memory, "
            f"and {size(available)} is free. Use fewer {'columns' if held_whole else 'rows'}, or a larger machine."
        )


def _scanner(table: Table, settings: Settings) -> Scanner:
    target, sources = table.target_head, [binding.source for binding in table.bindings]
    numbers = target.numbers if target and table.bindings[0].side_kinds["target"] == "number" else None
    regression = settings.task == "regression" or (numbers is not None and not looks_like_classes(numbers))
    counted = all(source.has_exact_rows for source in sources)
    linear = bool(target) and regression and not settings.time
    return Scanner(len(table.columns), sum(source.rows_estimate for source in sources), counted, linear)


def _with_checks(contract: Contract, checks: Mapping[str, Check] | None, table: Table) -> Contract:
    """Return the contract with a data set's checks, each under the exact name of its column."""
    if checks is None:
        return contract
    numeric, source = table.roles.numeric, table.bindings[0].source
    matched = set(Lookup(source.names, source.where).find_all(numeric)) if checks else set()
    names = [*numeric, *(name for at, name in enumerate(source.names) if at not in matched)]
    lookup = Lookup(names, source.where)
    exact = {names[lookup.require(name, "in the data set's checks")]: check for name, check in checks.items()}
    for name, check in exact.items():
        if name not in numeric and (check.min, check.max) != (None, None):
            raise InputError(f"The data set's checks give a range for {quoted(name)}, which is no numeric feature.")
    return contract.with_checks(exact)


def _late_numbers(table: Table, scan: Scan) -> list[str]:
    return [
        f"{table.where}, column {quoted(name)} starts with text, but most of its cells are numbers. Empty the text "
        f"cells, name their spelling with {option('missing')} and use {option('include')}, or name the column "
        f"in {option('exclude')}."
        for name, numbers in scan.findings.numbers.items()
        if numbers > scan.findings.words[name] and name not in table.roles.side.values()
    ]


def _repeats(table: Table, scan: Scan) -> list[str]:
    frame = pd.concat(scan.unique, ignore_index=True) if scan.unique else pd.DataFrame()
    return [
        f"{table.where}, data row {row + 1}, column {quoted(name)}: {quoted(column[row])} is a repeat, and the data "
        "set's check wants it unique. Correct it, or change the check."
        for name, column in frame.items()
        for row in table.contract.repeats(str(name), column)[:3]
    ]


def _too_sparse(table: Table, missing: Mapping[str, float], cap: float) -> list[str]:
    sparse = [f"{quoted(name)} ({share:.0%})" for name, share in missing.items() if share > cap + 1e-12]
    message = (
        f"{table.where}: {count(len(sparse), 'column is', 'columns are')} missing more than the cap of {cap:.0%} of "
        f"the cells: {listing(sparse, 12)}. Fill them, or raise {option('max_missing')} (1 takes any)."
    )
    return [message] if sparse else []
