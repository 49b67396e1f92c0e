"""What only a pass over all rows can tell about a column. If it tells anything, the table is read again."""

import numpy as np

from eigenline.pipeline.validate.scanning import Scan
from eigenline.schemas.settings import Settings
from eigenline.sources.columns import decided
from eigenline.sources.columns.codes import find_codes
from eigenline.sources.columns.names import folded
from eigenline.sources.columns.profile import ColumnProfile
from eigenline.sources.table import Table
from eigenline.sources.vectors import vector_of_element, vectors_in


def second_thoughts(table: Table, scan: Scan, settings: Settings) -> dict[str, str]:
    """Return new ``read_options``: for the columns that are text after all, and those that hold missing codes."""
    included = set(map(folded, [*settings.include, *vector_of_element(vectors_in(table.read_options))]))
    worded = [name for name in _worded_further_down(table, scan) if folded(name) not in included]
    known = decided.recalled(decided.CODES, table.read_options)
    codes = {
        name: [*known.get(name, ()), *found]
        for name, found in _codes(table, scan).items()
        if folded(name) not in included and not set(found) <= set(known.get(name, ()))
    }
    return decided.stored(decided.TEXT, dict.fromkeys(worded, ())) | decided.stored(decided.CODES, codes)


def _worded_further_down(table: Table, scan: Scan) -> list[str]:
    """Return the columns whose first rows were empty or digits, and whose later rows are words or lettered codes."""
    first, findings, worded = table.bindings[0], scan.findings, []
    assert scan.digest is not None
    present = dict(zip(table.roles.numeric, scan.digest.observed, strict=False))
    for name in (name for name in findings.strays if name in first.numeric):
        profile = ColumnProfile(name, first.source.head().column(first.numeric[name]))
        began_empty = profile.kind == "empty" and findings.faults[name] > present[name]
        if began_empty or profile.is_code_like(findings.strays[name]):
            worded.append(name)
    return worded


def _codes(table: Table, scan: Scan) -> dict[str, list[float]]:
    """Return the missing codes of the numeric columns and of a numeric target, by name."""
    names, sample = list(table.roles.numeric), scan.sample
    values = sample.values[:, : len(names)]
    if table.bindings[0].side_kinds.get("target") == "number":
        names, values = [*names, table.roles.side["target"]], np.column_stack([values, sample.beside("target")])
    ranges = np.array([scan.findings.ranges.get(name, (np.nan, np.nan)) for name in names]).reshape(-1, 2).T
    return {names[at]: codes for at, codes in find_codes(values, ranges).items()}
