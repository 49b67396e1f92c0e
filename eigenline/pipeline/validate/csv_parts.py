"""Large CSV files as several pieces each, for a cluster."""

from itertools import islice

from attrs import evolve

from eigenline.pipeline.validate.scanning import Scan, Scanner, combine
from eigenline.sources.files import cuts
from eigenline.sources.files.delimited import Delimited
from eigenline.sources.table import Piece, Table
from eigenline.sources.visiting import Visitor


def in_parts(table: Table, visitor: Visitor) -> Table:
    """Return the table with its large text files cut into parts, if a cluster is to read it.

    With lags a row needs those before it, so its file stays whole.
    """
    if not visitor.distributed or table.lags:
        return table
    sources = [binding.source if isinstance(binding.source, Delimited) else None for binding in table.bindings]
    jobs = [source.stretches() if source else [] for source in sources]
    found = iter(visitor.map(cuts.survey, [job for stretches in jobs for job in stretches]))
    bindings = [
        evolve(binding, source=source.cut(list(islice(found, len(stretches))))) if source and stretches else binding
        for binding, source, stretches in zip(table.bindings, sources, jobs, strict=True)
    ]
    return evolve(table, bindings=bindings)


def scan_parts(table: Table, scanner: Scanner, visitor: Visitor) -> tuple[Table, Scan]:
    """Return the table and what the first pass found in it.

    A totals row at the foot of a split file shows only once all its parts are added up, and then the pass is repeated.
    """
    scan = visitor.reduce(scanner, combine, table.pieces)
    if not (sums := scan.findings.before_last_part):
        return table, scan
    table = evolve(
        table, bindings=[evolve(binding, before_last_part=sums.get(binding.number)) for binding in table.bindings]
    )
    feet = {piece.binding.number: (piece, rows) for piece, rows in zip(table.pieces, scan.rows, strict=True)}
    pieces, rows = zip(*(feet[number] for number in sums), strict=True)
    if visitor.map(_count_rows, pieces) != list(rows):
        scan = visitor.reduce(scanner, combine, table.pieces)
    return table, scan


def _count_rows(piece: Piece) -> int:
    return sum(map(len, piece.blocks()))
