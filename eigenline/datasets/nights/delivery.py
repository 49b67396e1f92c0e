"""A data set's scores in the database that `to` names.

A night is written after it is committed, and the ledger then notes that. Writing it again changes nothing, so a crash
between the two loses and doubles no row, and nights go on while the database is down.
"""

from contextlib import suppress
from datetime import date

import pyarrow as pa

from eigenline.datasets.nights.history import DATE
from eigenline.datasets.store import DataSetStore, key_of
from eigenline.formats.ledger import Ledger, NightEntry
from eigenline.schemas.dataset import DataSet
from eigenline.sinks import sql
from eigenline.sources.files.opening import Unreadable
from eigenline.sources.sql.database import Database, Secrets
from eigenline.words import count, listing


def undelivered(ledger: Ledger, dataset: DataSet) -> dict[int, NightEntry]:
    """Return the nights that are still to be written to the database, by their place.

    A table that is newly named lacks every night that still has its result.
    """
    standing, target = ledger.standing if dataset.to else {}, _target(dataset)
    return {place: night for place, night in standing.items() if night.result and night.delivered != target}


def deliver(store: DataSetStore, dataset: DataSet, secrets: Secrets) -> str:
    """Write each night that the table lacks, even if it once had it. Return a sentence on those that are gone."""
    ledger, database, gone = store.ledger(), Database(dataset.to, secrets), []
    held, owed = sql.nights_of(database, dataset.to_table, store.name), undelivered(ledger, dataset)
    try:
        for place, night in ledger.standing.items():
            if place in owed or str(place) not in held:
                if not _write(database, store, dataset, night):
                    gone.append(str(place))
                night.delivered = _target(dataset)
    finally:
        store.write_ledger(ledger)
    said = f"{database.address} lacks {count(len(gone), 'night')} with no result left to write: {listing(gone, 12)}."
    return said if gone else ""


def _write(database: Database, store: DataSetStore, dataset: DataSet, night: NightEntry) -> bool:
    """Return whether the night still had a result to write."""
    with suppress(Unreadable):  # the user has deleted it
        if night.result:
            scores = (_with_facts(table, night) for table in sql.scores_of(f"{store.results(dataset)}/{night.result}"))
            return bool(sql.replace_rows(database, dataset.to_table, store.name, night.place, scores, night.zone))
    return False


def _target(dataset: DataSet) -> str:
    return dataset.to and key_of({"database": Database(dataset.to).address, "table": dataset.to_table})


def _with_facts(scores: pa.Table, night: NightEntry) -> pa.Table:
    """Return the scores with their night's date, and with the features that were broken in it, if any."""
    broken = pa.scalar(", ".join(night.broken_features) or None, pa.string())
    scores = scores.append_column("broken_features", pa.repeat(broken, len(scores)))
    if not night.date:
        return scores
    return scores.add_column(0, DATE, pa.repeat(date.fromisoformat(night.date), len(scores)))
