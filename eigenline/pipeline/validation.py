"""Read a table once, refuse it with all its faults or accept it, and settle which columns are features."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
from attrs import evolve, frozen

from eigenline.core import Array
from eigenline.core.lags import lagged_names
from eigenline.core.moments import MOST_COLUMNS_FOR_MOMENTS, Digest
from eigenline.core.sampling import sample_capacity
from eigenline.core.scaling import is_constant
from eigenline.core.validation.target import looks_like_classes
from eigenline.errors import InputError, SetupError
from eigenline.model.model import Columns
from eigenline.pipeline.directions import directions_of
from eigenline.pipeline.scanning import Scan, Scanner, combine
from eigenline.prepare.stats import Labelled, TableStats
from eigenline.schemas.settings import Check, Settings
from eigenline.sources.block import Block
from eigenline.sources.files import content_key, sha256
from eigenline.sources.names import Lookup
from eigenline.sources.table import Table, open_table, too_few_columns
from eigenline.sources.typed import Parquet
from eigenline.sources.visiting import Visitor
from eigenline.words import count, listing, quoted, size

_LEAST_ROWS_FOR_CAP = 10  # a few new rows may all lack a value


@frozen(eq=False)
class Expectation:
    """What a model or a data set demands of new files."""

    columns: Columns | None = None
    settled: Mapping[str, str] | None = None
    checks: Mapping[str, Check] | None = None


@frozen(eq=False)
class Checked:
    table: Table
    observed: TableStats  # every numeric column, constants included
    features: TableStats
    columns: Columns
    rows_by_piece: list[int]
    notes: list[str]
    sha256: Callable[[], str]  # waits for the hash, which is worked out beside the other steps

    @property
    def rows(self) -> int:
        return sum(self.rows_by_piece)

    @property
    def filled(self) -> dict[str, int]:
        """The missing cells of each column that has any."""
        missing = self.rows - self.observed.digest.observed[: len(self.columns.inputs)]
        return {name: int(cells) for name, cells in zip(self.columns.inputs, missing, strict=True) if cells}


def hash_in_background(table: Table, visitor: Visitor) -> Future[str]:
    def work() -> str:
        return content_key(visitor.map(sha256, table.files) if visitor.distributed else list(map(sha256, table.files)))

    return ThreadPoolExecutor(1).submit(work)


def check_table(paths: list[str], settings: Settings) -> Checked:
    """Everything that a run would check of a table before fitting it."""
    checked = validate(open_expected(paths, settings, Expectation()), settings, Expectation(), Visitor())
    directions_of(checked.columns, settings, checked.table.where)
    return checked


def open_expected(paths: Sequence[str], settings: Settings, expected: Expectation) -> Table:
    """Open the files, and refuse work that cannot fit before it starts."""
    roles = expected.columns.roles if expected.columns else None
    table = open_table(paths, settings, roles, expected.settled)
    if expected.checks:
        table = _with_checks(table, expected.checks)
    rows, columns = sum(binding.source.rows_estimate for binding in table.bindings), len(table.columns)
    held_whole = columns > MOST_COLUMNS_FOR_MOMENTS
    if held_whole and settings.dask:
        raise SetupError(
            f"--dask takes up to {MOST_COLUMNS_FOR_MOMENTS:,} columns, and {table.where} has {columns:,}. Leave it out."
        )
    needed = 8 * (14 * rows * columns if held_whole else 30 * min(rows, columns) * columns + 8 * rows)
    if needed > (available := psutil.virtual_memory().available):
        raise SetupError(
            f"{table.where} has about {rows:,} rows of {columns:,} columns, "
            f"which needs about {size(needed)} of memory, "
            f"and {size(available)} is free. Use fewer {'columns' if held_whole else 'rows'}, or a larger machine."
        )
    return table


def validate(
    table: Table, settings: Settings, expected: Expectation, visitor: Visitor, key: Callable[[], str] = str
) -> Checked:
    scan = visitor.reduce(_scanner(table, settings), combine, table.pieces)
    rows = sum(scan.rows)
    if scan.digest is None or scan.head is None or (rows < 2 and not expected.columns):
        raise InputError(f"{table.where} has {'only one row' if rows else 'no rows'}. PCA needs at least two rows.")
    observed = _observed(table, scan, scan.digest, scan.head)

    roles, findings = table.roles, scan.findings
    present = dict(zip(roles.numeric, scan.digest.observed, strict=False))
    excluded = dict(roles.excluded)
    if not expected.columns:
        excluded |= {name: "text" for name in roles.unsure & set(present) if findings.faults[name] > present[name]}
        excluded |= {name: "empty" for name, cells in present.items() if not cells and not findings.faults[name]}
    inputs = [name for name in roles.numeric if expected.columns or name not in excluded]
    problems = findings.messages(name for name in findings.faults if name in inputs or name not in present)
    problems += _late_numbers(table, scan) + _repeats(table, scan)
    if not problems and (not expected.columns or rows >= _LEAST_ROWS_FOR_CAP):
        problems += _too_sparse(table, {name: 1 - present[name] / rows for name in inputs}, settings.max_missing)
    if problems:
        raise InputError("\n".join(problems))

    observed = observed.select(lagged_names(inputs, table.lags))
    side = roles.side
    columns = (
        evolve(expected.columns, side=side)
        if expected.columns
        else columns_of(observed, inputs, side, excluded, table.lags)
    )
    if len(columns.features) < 2:
        raise too_few_columns(table.where, columns.features, columns.excluded)
    notes = [*table.notes, *(f"{note[0].upper()}{note[1:]}." for note in dict.fromkeys(findings.notes))]
    return Checked(table.keeping(inputs), observed, observed.select(columns.features), columns, scan.rows, notes, key)


def columns_of(
    observed: TableStats, inputs: list[str], side: dict[str, str], excluded: dict[str, str], lags: int
) -> Columns:
    """Set the constants aside."""
    constant, means = is_constant(observed.digest), observed.digest.mean.value
    constants = {name: float(means[index]) for index, name in enumerate(inputs) if constant[index]}
    features = [name for name, still in zip(observed.names, constant, strict=True) if not still]
    reasons = excluded | {name: f"constant at {value:g}" for name, value in constants.items()}
    return Columns(inputs, features, constants, side, reasons, lags)


def _observed(table: Table, scan: Scan, digest: Digest, head: Array) -> TableStats:
    def in_order(block: Block) -> Block:
        return block.take(np.argsort(block.beside("time"), kind="stable")) if "time" in block.side else block

    sample = in_order(scan.samples["all"].rows())
    folds = [fold for fold in scan.folds if fold is not None]
    labelled = None
    if "target" in sample.side:
        labelled = Labelled(
            in_order(scan.samples["labelled"].rows()), scan.labelled, folds if len(folds) == len(scan.folds) else []
        )
    return TableStats(
        table.columns, digest, sample, sample.values[: len(head)] if len(sample) == digest.count else head, labelled
    )


def _scanner(table: Table, settings: Settings) -> Scanner:
    target, columns = table.target_head, len(table.columns)
    capacity = sample_capacity(columns, with_target=target is not None)
    rows = sum(binding.source.rows_estimate for binding in table.bindings)
    counted = all(isinstance(binding.source, Parquet) for binding in table.bindings)
    numbers = target.numbers if target and table.bindings[0].side_kinds["target"] == "number" else None
    regression = settings.task == "regression" or (numbers is not None and not looks_like_classes(numbers))
    by_fold = (
        bool(target)
        and regression
        and not settings.time
        and rows > capacity / 2
        and columns <= MOST_COLUMNS_FOR_MOMENTS
    )
    return Scanner(columns, rows if counted else 0, by_fold)


def _with_checks(table: Table, checks: Mapping[str, Check]) -> Table:
    """Tie a data set's checks to the columns of each file."""
    source = table.bindings[0].source
    names = [*table.roles.numeric, *(name for name in source.names if name not in table.roles.numeric)]
    lookup = Lookup(names, source.where)
    exact = {names[lookup.require(name, "in the data set's checks")]: check for name, check in checks.items()}
    return table.under(table.contract.with_checks(exact))


def _late_numbers(table: Table, scan: Scan) -> list[str]:
    return [
        f"{table.where}, column {quoted(name)} starts with text, but most of its cells are numbers. "
        "Empty the text cells, name their spelling with --missing and pass --include, or --exclude the column."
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
        f"the cells: {listing(sparse, 12)}. Fill them, leave them out of the fit with --exclude, "
        "or raise --max-missing (1 takes any)."
    )
    return [message] * bool(sparse)
