"""A data set's scores in the database that `to` names.

A night is written after it is committed, and the ledger then notes that. Writing it again changes nothing, so a crash
between the two loses and doubles no row, and nights go on while the database is down.
"""

from contextlib import suppress
from datetime import date

import pyarrow as pa

from eigenline.datasets.history import DATE
from eigenline.datasets.store import DataSetStore, key_of
from eigenline.formats.ledger import Ledger, Night
from eigenline.schemas.dataset import DataSet
from eigenline.sinks import sql
from eigenline.sources.files import Unreadable, find
from eigenline.sources.sql.database import Database, Secrets


def undelivered(ledger: Ledger, dataset: DataSet) -> dict[int, Night]:
    """By their place. A table that is newly named lacks every night that still has its result."""
    standing, target = ledger.standing if dataset.to else {}, _target(dataset)
    return {place: night for place, night in standing.items() if night.result and night.delivered != target}


def deliver(store: DataSetStore, dataset: DataSet, secrets: Secrets) -> None:
    ledger, database = store.ledger(), Database(dataset.to, secrets)
    try:
        for place, night in undelivered(ledger, dataset).items():
            with suppress(Unreadable):  # the user has deleted its result
                files = find([f"{store.results(dataset)}/{night.result}/scores.parquet"])
                scores = (_with_date(each, night) for each in sql.stored_scores([file.location for file in files]))
                sql.replace_rows(database, dataset.to_table, store.name, place, scores)
            night.delivered = _target(dataset)
    finally:
        store.write_ledger(ledger)


def _target(dataset: DataSet) -> str:
    return dataset.to and key_of({"database": Database(dataset.to).address, "table": dataset.to_table})


def _with_date(scores: pa.Table, night: Night) -> pa.Table:
    if not night.date:
        return scores
    return scores.add_column(0, DATE, pa.repeat(date.fromisoformat(night.date), len(scores)))
