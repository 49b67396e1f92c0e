"""Large CSV files as several pieces each, for a cluster."""

from itertools import islice

from attrs import evolve

from eigenline.pipeline.validate.scanning import Scan, Scanner, combine
from eigenline.sources.files import cuts
from eigenline.sources.files.delimited import Delimited
from eigenline.sources.table import Piece, Table
from eigenline.sources.visiting import Visitor


def in_parts(table: Table, visitor: Visitor) -> Table:
    """With lags a row needs those before it, so its file stays whole."""
    if not visitor.distributed or table.lags:
        return table
    sources = [own if isinstance(own := each.source, Delimited) else None for each in table.bindings]
    jobs = [own.stretches() if own else [] for own in sources]
    found = iter(visitor.map(cuts.survey, [job for own in jobs for job in own]))
    bindings = [
        evolve(each, source=source.cut(list(islice(found, len(own))))) if source and own else each
        for each, source, own in zip(table.bindings, sources, jobs, strict=True)
    ]
    return evolve(table, bindings=bindings)


def scan_parts(table: Table, scanner: Scanner, visitor: Visitor) -> tuple[Table, Scan]:
    """The first pass. A totals row at the foot of a split file shows only once all its parts are added up."""
    scan = visitor.reduce(scanner, combine, table.pieces)
    if not (sums := scan.findings.before_last_part):
        return table, scan
    table = evolve(table, bindings=[evolve(each, before_last_part=sums.get(each.number)) for each in table.bindings])
    feet = {own.binding.number: (own, rows) for own, rows in zip(table.pieces, scan.rows, strict=True)}
    pieces, rows = zip(*(feet[number] for number in sums), strict=True)
    if visitor.map(_count_rows, pieces) != list(rows):
        scan = visitor.reduce(scanner, combine, table.pieces)
    return table, scan


def _count_rows(piece: Piece) -> int:
    return sum(map(len, piece.blocks()))
