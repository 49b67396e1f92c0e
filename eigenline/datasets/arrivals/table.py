"""The front for a database. With `since` each block of the table is a source, and otherwise the whole table is one."""

import re
from datetime import date, timedelta

import pyarrow as pa
from attrs import Factory, define

from eigenline.datasets.arrivals.sendings import Front, Sending
from eigenline.datasets.store import key_of
from eigenline.errors import SetupError
from eigenline.formats.ledger import Part
from eigenline.sources.cursor import DAY
from eigenline.sources.source import HEAD_ROWS
from eigenline.sources.sql.blocks import Blocks, blocks_of
from eigenline.sources.sql.database import Database, Secrets, no_secrets
from eigenline.sources.sql.reading import Bound, take_snapshot
from eigenline.words import quoted

BLOCK_CELLS = 500_000
RECENT_BLOCKS, BLOCKS_IN_TURN = 8, 8  # that are checked on every run
_SORTS_AS_A_TIME = re.compile(r"\d{4}-\d\d-\d\d")


@define(eq=False)
class DatabaseTable(Front):
    """A database table or query as a source of rows."""

    secrets: Secrets = no_secrets
    blocks: dict[str, tuple[Bound, Bound]] = Factory(dict)  # each source's first value, and the first beyond it

    @property
    def database(self) -> Database:
        """Return the database that the data set's inbox names."""
        return Database(self.dataset.inbox, self.secrets)

    def keys(self) -> dict[str, str]:
        """Return a checksum for each block of the table. Without `since`, return one key that is new on every run."""
        dataset, ledger = self.dataset, self.ledger
        if not dataset.since:
            self.blocks = {dataset.table or "query": (None, None)}
            return {dataset.table or "query": key_of({"after": [source.key for source in ledger.sources.values()]})}
        with blocks_of(self.database, dataset.table, dataset.query, dataset.since) as table:
            if ledger.blocks_of != (settings := key_of(dataset.model_dump(include={"since", "after"}))):
                ledger.blocks, ledger.blocks_of = [], settings
            starts: list[Bound] = [self._start(table), *ledger.blocks]
            ledger.blocks += table.bounds(starts[-1], max(BLOCK_CELLS // len(table.names), 2))
            for start, end in zip([starts[0], *ledger.blocks], [*ledger.blocks, None], strict=True):
                self.blocks[f"rows from {start}"] = (start, end)
            if ledger.accepted and len(table.head(1)) > len(table.head(1, starts[0])):
                raise SetupError(
                    f"{table.where} now has only rows up to {quoted(dataset.after)}, which `after` leaves out. "
                    f"If {quoted(dataset.since)} has restarted, remove `after` from {self.store.definition}."
                )
            self.without_cursor = table.without_value()
            return self._checked(table)

    def first_cursor_cells(self) -> tuple[pa.Array, str]:
        """Return the table's first cells of `since`, and the table's name for messages."""
        with blocks_of(self.database, self.dataset.table, self.dataset.query, self.dataset.since) as table:
            return table.head(HEAD_ROWS), table.where

    def _start(self, table: Blocks) -> Bound:
        """Return a value a little below `after`, if the database sorts the column as we do."""
        if not self.dataset.after or not len(cells := table.head(HEAD_ROWS).drop_null()):
            return None
        scale = self.scale_of(self.dataset.since, cells, table.where)
        cursor_value, cell = scale.read_typed(self.dataset.after, self.dataset.since), cells[0].as_py()
        if isinstance(cell, int | float) and (scale.ticks or not scale.dated):
            return int(cursor_value // 1) * (scale.ticks or 1)
        return str(date(1970, 1, 1) + timedelta(cursor_value // DAY - 1)) if _SORTS_AS_A_TIME.match(str(cell)) else None

    def _checked(self, table: Blocks) -> dict[str, str]:
        """Return each block's checksum, of which only some are computed afresh.

        Those are the newest blocks, the first, some others in turn, and then the neighbours of any that has changed.
        """
        sources, ledger = list(self.blocks), self.ledger
        keys = {source: ledger.sources[source].key if source in ledger.sources else "" for source in sources}
        older = max(len(sources) - RECENT_BLOCKS, 1)
        due = {0, *range(older, len(sources)), *((ledger.next_block + at) % older for at in range(BLOCKS_IN_TURN))}
        ledger.next_block = (ledger.next_block + BLOCKS_IN_TURN) % older
        # New rows come at the end only if the database sorts the column as we do, unlike text such as 21/03/2026.
        is_sorted = all(not isinstance(bound, str) or _SORTS_AS_A_TIME.match(bound) for bound in ledger.blocks)
        due |= {at for at, source in enumerate(sources) if not keys[source] or not is_sorted}
        done = set[int]()
        while due:
            done.add(at := due.pop())
            if (checksum := table.checksum(*self.blocks[sources[at]])) != keys[sources[at]]:
                keys[sources[at]] = checksum
                due |= {max(at - 1, 0), min(at + 1, len(sources) - 1)} - done
        return keys

    def read(self, source: str) -> Sending | None:
        """Return one block's rows as a sending, or None if it is empty."""
        dataset, within = self.dataset, (self.dataset.since, *self.blocks[source])
        snapshot = take_snapshot(self.database, dataset.table, dataset.query, within, folder=str(self.store.scratch))
        part = Part(source=source, key="")
        sending = self.set_aside(part, ((table, snapshot.origin) for table in snapshot.batches()))
        part.key = f"{part.fingerprint:016x}"
        return sending
