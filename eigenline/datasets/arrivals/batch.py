"""A period's rows in the form that a night takes them."""

import numpy as np
import pyarrow as pa
from attrs import frozen

from eigenline.datasets.arrivals.inbox import paths_of
from eigenline.datasets.arrivals.merging import Merger
from eigenline.errors import InputError
from eigenline.formats.ledger import Ledger, NightEntry, Part, Period
from eigenline.sources.excerpts import joined, snapshot_of
from eigenline.sources.files.batch_names import common_sender
from eigenline.sources.hashing import numbered
from eigenline.sources.snapshot import Snapshot
from eigenline.words import count, listing


@frozen(eq=False)
class PeriodBatch:
    """A period's merged rows, ready to be run as a night, with the earlier night that it would replace."""

    period: Period
    parts: list[Part]  # merged
    paths: list[str]  # the files to read, if some in the inbox hold exactly its rows
    sender: str  # empty where the data set has only one
    replaces: NightEntry | None
    merger: Merger

    @classmethod
    def of(
        cls, period: Period, merger: Merger, ledger: Ledger, standing: dict[tuple[str, int], NightEntry]
    ) -> "PeriodBatch":
        """Return the period's rows as they are now. If its night had to be sealed, it gets a key after that night's."""
        parts = merger.merged(period)
        if sum(part.sealed for part in parts) > sum(part.sealed for part in period.parts):
            period.name, period.parts = f"{period.name}+", parts
        paths = paths_of(parts[-1], ledger, merger.dataset.inbox) if len(parts) == 1 else []
        sender = ""
        if any(known.series for known in ledger.periods):
            sender = common_sender(
                name for other in ledger.periods if other.series == period.series for name in other.seen
            )
        return cls(period, parts, paths, sender, standing.get(period.key), merger)

    @property
    def to_score(self) -> list[Part]:
        """Return the parts that a night can take: those with readable rows, or with a fault to report."""
        return [part for part in self.parts if self.paths or part.fault or self.merger.is_held(part)]

    @property
    def rows(self) -> int:
        """Return the number of rows, without those of sealed parts."""
        return sum(part.rows for part in self.parts if not part.sealed)

    @property
    def fingerprint(self) -> int:
        """Return a 64-bit hash of the rows, whatever their order, without those of sealed parts."""
        return sum(part.fingerprint for part in self.parts if not part.sealed) % 2**64

    @property
    def key(self) -> str:
        """Return the hash of its files, or else of its rows."""
        return self.parts[-1].key if self.paths else f"{self.fingerprint:016x}"

    @property
    def title(self) -> str:
        """Return the name that people see: the source's name, or the sender and the period's date or range."""
        if not self.period.column or (self.paths and not self.merger.dataset.since):
            return self.parts[-1].source
        return f"{self.sender} {self.period.date or ' to '.join(self.period.shown)}".strip()

    @property
    def is_scored(self) -> bool:
        """Return whether its night has these very rows.

        A night of format 2 has no fingerprint, so their number must tell.
        """
        night = self.replaces
        if not night or night.fingerprint is not None:
            return bool(night and night.fingerprint == self.fingerprint)
        had = [part for part in self.period.parts if part.scored]
        is_excerpt = bool(self.merger.dataset.since or not self.parts[-1].files)
        return is_excerpt and self.rows == sum(len(self.merger.rows(part).cursor_values) for part in had)

    @property
    def notes(self) -> list[str]:
        """Return sentences for the night's report: on files left out, and on rows that came late, changed or left."""
        notes = [note for part in self.parts if not part.scored for note in part.notes]
        if any(part.sealed for part in self.parts):
            notes.append(
                "These rows came late for a night whose own rows are no longer kept, so they are scored apart."
            )
        had = [self.merger.rows(part) for part in self.period.parts if part.scored and not part.sealed]
        now = [self.merger.rows(part) for part in self.parts if not part.sealed]
        if self.replaces and self.period.column and all(len(rows.hashes) for rows in (*had, *now)):
            late, left = _differences([rows.cursor_values for rows in had], [rows.cursor_values for rows in now])
            edited = _differences([rows.hashes for rows in had], [rows.hashes for rows in now])[0] - late
            changes = {"came late": late, "changed": edited, "left or moved to another time": left}
            if said := listing(f"{count(rows, 'row')} {change}" for change, rows in changes.items() if rows > 0):
                notes.append(f"Night {self.replaces.number} ({self.replaces.batch}) was run again, whole: {said}.")
        return notes

    def is_that_of(self, night: NightEntry) -> bool:
        """Return whether a night had the same files or, unless both are whole files, the same rows."""
        if self.paths and night.is_whole:
            return night.key == self.key
        return night.fingerprint == self.fingerprint

    def snapshot(self, folder: str = "", shared: bool = False) -> Snapshot:
        """Return the rows from the store. Raises InputError for a source that could not be cut into periods."""
        if self.parts[-1].fault:
            raise InputError(self.parts[-1].fault)
        dataset, parts = self.merger.dataset, [part for part in self.to_score if not part.sealed]
        held = [self.merger.rows(part) for part in parts]
        tables = joined(held)
        if self.period.column and (dataset.lags or (len(held) > 1 and not dataset.in_a_database)):
            order = np.argsort(np.concatenate([rows.cursor_values for rows in held]), kind="stable")
            tables = iter([pa.concat_tables(tables).take(order)])
        snapshot = snapshot_of(held, tables, folder, shared)
        snapshot.known_by = dataset.since or self.period.column
        return snapshot

    def settle(self, ledger: Ledger) -> None:
        """Note in a ledger that the period's night now has these rows."""
        period = next(known for known in ledger.periods if known.key == self.period.key)
        period.parts = [part.model_copy(update={"scored": True}) for part in self.parts]
        period.again = False


def _differences(then: list[np.ndarray], now: list[np.ndarray]) -> tuple[int, int]:
    """Return how many values have come, and how many have gone."""
    before, after = numbered(np.concatenate(then)), numbered(np.concatenate(now))
    common = int(np.isin(after, before).sum())
    return len(after) - common, len(before) - common
