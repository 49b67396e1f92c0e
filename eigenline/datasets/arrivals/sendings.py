"""A sending: all that one source holds at one time, read once and set aside. An inbox and a table both give these."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from attrs import Factory, define, evolve, frozen

from eigenline.core import AnyArray, Mask
from eigenline.core.threads import in_parallel
from eigenline.datasets.store import DataSetStore
from eigenline.errors import option
from eigenline.formats.held_rows import HeldRows
from eigenline.formats.ledger import Ledger, Part
from eigenline.schemas.dataset import DataSet
from eigenline.sources.columns.names import Lookup
from eigenline.sources.cursor import DAY, CursorScale
from eigenline.sources.hashing import fingerprint, row_hashes
from eigenline.sources.snapshot import Origin
from eigenline.sources.widening import as_one_column


@frozen(eq=False)
class Sending:
    """All the rows that one source held when it was read, and how they are cut into periods."""

    part: Part  # which describes all of it
    wanted: Mask = Factory(lambda: np.empty(0, bool))  # the rows that can be in a night
    column: str = ""  # whose values cut it into periods, if any does
    scale: CursorScale = Factory(CursorScale)
    without_cursor: int = 0  # rows that have no cursor value


@define(eq=False)
class Front(ABC):
    """Where a data set's rows come from."""

    store: DataSetStore
    dataset: DataSet
    ledger: Ledger
    waiting: list[str] = Factory(list)  # the sources that are still being written
    without_cursor: int = 0  # rows that belong to no source

    @abstractmethod
    def keys(self) -> dict[str, str]:
        """Return each source that is there now, oldest first, with a key that changes when its rows do."""

    @abstractmethod
    def read(self, source: str) -> Sending | None:
        """Return what a source holds, or None if it has nothing for any night."""

    @abstractmethod
    def first_cursor_cells(self) -> tuple[pa.Array, str]:
        """Return some cells of the `since` column, and where they are from. There may be none yet."""

    def is_dated(self) -> bool:
        """Return whether `since` holds times. Raises InputError if it, or `after`, cannot put rows in order."""
        cells, where = self.first_cursor_cells()
        scale = self.scale_of(self.dataset.since, cells, where)
        if self.dataset.after and len(cells):
            scale.read_typed(self.dataset.after, self.dataset.since)
        return scale.dated

    def set_aside(self, part: Part, pieces: Iterable[tuple[pa.Table, Origin]]) -> Sending | None:
        """Return the sending of these rows, which are copied into the store with their cursor values and hashes."""
        held, hashes = HeldRows.new(self.store.rows), []
        cursors: dict[str, list[pa.Array]] = {name: [] for name in (self.dataset.since, self.dataset.time) if name}
        for (piece, origin), piece_hashes in in_parallel(lambda pair: (pair, row_hashes(pair[0])), pieces):
            for name, cells in cursors.items():
                cells += piece.column(
                    Lookup(piece.column_names, origin.where).require(name, f"{option('since')} or {option('time')}")
                ).chunks
            held.add(piece, origin)
            hashes.append(piece_hashes)
        if not (rows := sum(map(len, hashes))):
            return None
        sending, cursor_values = self._with_cursor_values(part, cursors, origin.where, rows)
        held.finish(marks=cursor_values, hashes=np.concatenate(hashes))
        part.folder, part.rows, part.fingerprint = held.folder.name, rows, fingerprint(np.concatenate(hashes))
        return sending

    def scale_of(self, name: str, cells: pa.Array, where: str) -> CursorScale:
        """Return how the column's cells become numbers. The order of day and month that they show is remembered."""
        read_options = self.ledger.read_options | self.dataset.model_dump(
            include={"dates", "decimal"}, exclude_defaults=True
        )
        scale = CursorScale.of(name, cells, where, self.dataset.zone, read_options, name == self.dataset.time)
        if scale.order:
            self.ledger.read_options["dates"] = read_options["dates"] if self.dataset.dates != "auto" else scale.order
            return evolve(scale, order=self.ledger.read_options["dates"])
        return scale

    def _with_cursor_values(
        self, part: Part, cursors: dict[str, list[pa.Array]], where: str, rows: int
    ) -> tuple[Sending, AnyArray]:
        """Return the sending, and each row's cursor value: the time or serial number by which it is put in a period.

        Periods are cut by the time column if it has dates, and else by `since`.
        """
        sending, cursor_values = Sending(part, np.ones(rows, bool)), np.zeros(rows, np.int64)
        chosen = np.ones(rows, bool)
        for name, chunks in cursors.items():
            scale = self.scale_of(name, cells := as_one_column(chunks).combine_chunks(), where)
            column_values, has_value = scale.read(cells)
            if name == self.dataset.since and self.dataset.after:
                chosen = ~has_value | (column_values > scale.read_typed(self.dataset.after, name))
            has_days = scale.dated and bool((np.abs(column_values) >= DAY).any())  # and not only times of day
            if has_days or name == self.dataset.since:
                without_cursor = int((chosen & ~has_value).sum())
                sending, cursor_values = (
                    Sending(part, chosen & has_value, name, evolve(scale, dated=has_days), without_cursor),
                    column_values,
                )
        return sending, cursor_values
