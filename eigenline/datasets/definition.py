"""What `add` makes of its options: places that mean the same from any folder, checked while the user is there."""

from typing import Any

from eigenline.datasets.arrivals.inbox import Inbox
from eigenline.datasets.arrivals.table import DatabaseTable
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, option
from eigenline.schemas.building import build
from eigenline.schemas.dataset import DataSet
from eigenline.schemas.urls import without_secret
from eigenline.sinks import sql
from eigenline.sources.files.opening import absolute, filesystem, is_remote
from eigenline.sources.sql.database import Database, Secrets
from eigenline.sources.sql.reading import check_readable
from eigenline.words import quoted


def defined(store: DataSetStore, inbox: str, values: dict[str, Any], secrets: Secrets) -> DataSet:
    """Return the data set that `add` was given, with absolute paths and its inbox and database checked.

    For one table or file, `since` defaults to the time column; and a `since` that holds dates becomes the time column.
    """
    dataset = build(DataSet, values | {"inbox": without_secret(inbox)})
    dataset.out, dataset.index = dataset.out and absolute(dataset.out), dataset.index and absolute(dataset.index)
    dataset.schema = dataset.schema and absolute(dataset.schema)
    dataset.timezone = dataset.zone
    if is_one_table := dataset.in_a_database:
        dataset.inbox = (database := Database(inbox, secrets)).url
        check_readable(database, dataset.table, dataset.query)
    else:
        dataset.inbox = absolute(inbox)
        system, path = filesystem(dataset.inbox)
        if not is_remote(dataset.inbox) and not system.exists(path):
            raise InputError(f"The inbox {dataset.inbox} is no folder or file. Create it, or check the path.")
        is_one_table = not is_remote(dataset.inbox) and system.isfile(path)
    ledger = store.ledger()
    if is_one_table and not dataset.transpose and (not ledger.accepted or ledger.is_cut):
        dataset.since = dataset.since or dataset.time
    if dataset.since:
        front = (
            DatabaseTable(store, dataset, ledger, secrets=secrets)
            if dataset.in_a_database
            else Inbox(store, dataset, ledger)
        )
        if front.is_dated() and not (dataset.time or dataset.target or dataset.period):
            dataset.time = dataset.since
    if dataset.to:
        dataset.to = (database := Database(dataset.to, secrets)).url
        sql.check_writable(database, dataset.to_table)
        if not ledger.nights and sql.nights_of(database, dataset.to_table, store.name):
            raise InputError(
                f"{database.address} has scores of an earlier data set {quoted(store.name)}, which this one's nights "
                f"would replace. Choose another name or {option('to_table')}, or delete those rows."
            )
    return dataset
