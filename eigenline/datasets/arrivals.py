"""What is pending for a data set, whichever way its data arrives."""

import shutil

from attrs import evolve

from eigenline.datasets import growth, inbox, watermark
from eigenline.datasets.batch import Batch, Pending
from eigenline.datasets.store import DataSetStore
from eigenline.formats.ledger import Ledger
from eigenline.schemas.dataset import DataSet
from eigenline.sources.excerpts import Excerpt, Origin, fingerprint
from eigenline.sources.files import check_unchanged
from eigenline.sources.sql.database import Database, Secrets
from eigenline.sources.sql.reading import take_snapshot


def pending(store: DataSetStore, dataset: DataSet, ledger: Ledger, secrets: Secrets) -> Pending:
    """Rows that are no whole file wait in the store's scratch folder. The ledger is updated, and not written."""
    clear_scratch(store)
    ledger.unscored = []
    if dataset.since:
        found = watermark.pending(store, dataset, ledger, secrets)
    elif dataset.in_a_database:
        found = Pending(_whole_table(store, dataset, ledger, secrets))
    else:
        found = _files(store, dataset, ledger)
    coming = {*found.waiting, *(batch.title for batch in found.batches)}
    for night in (night for night in ledger.nights if night.again and night.batch not in coming):
        found.notes.append(f"Night {night.number} cannot be run again: {night.batch} is no longer there.")
        night.again = False
    return found


def _files(store: DataSetStore, dataset: DataSet, ledger: Ledger) -> Pending:
    batches, waiting = inbox.pending(dataset, ledger)
    for at, batch in enumerate(batches):
        if file := inbox.lone_file(batch, dataset, ledger):
            batches[at] = growth.of_file(batch, file, dataset, ledger, store.scratch, batches)
            check_unchanged([file] * bool(batches[at].rows))
    return Pending(batches, waiting)


def clear_scratch(store: DataSetStore) -> None:
    shutil.rmtree(store.scratch, ignore_errors=True)


def _whole_table(store: DataSetStore, dataset: DataSet, ledger: Ledger, secrets: Secrets) -> list[Batch]:
    """Like an export that is overwritten every night, the table is a batch whenever its content is new."""
    database, order = Database(dataset.inbox, secrets), dataset.time if dataset.lags else ""
    snapshot = take_snapshot(database, dataset.table, dataset.query, (), order, str(store.scratch))
    rows, key = extent = fingerprint(snapshot.batches())
    for night in ledger.nights:
        night.withdrawn = night.status == "rejected" and night.key != key
    if not rows or key in inbox.handled(dataset, ledger):
        return []
    origin, batch = Origin.of(snapshot), Batch(dataset.table or "query", key, [dataset.inbox], extent=extent)
    if (batch := growth.of_rows(batch, snapshot.batches, origin, ledger, store.scratch)).rows:
        return [batch]
    whole = Excerpt(store.scratch / key)
    for table in snapshot.batches():
        whole.add(table, origin)
    return [evolve(batch, rows=whole)]
