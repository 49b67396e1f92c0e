"""A reference that follows a data set's latest nights."""

import shutil

from eigenline.datasets.references import promotion
from eigenline.datasets.references.stored_nights import has_stats
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, explain
from eigenline.formats.ledger import Ledger
from eigenline.schemas.dataset import DataSet


def follow(store: DataSetStore, ledger: Ledger, dataset: DataSet) -> list[str]:
    """Fit the reference again to the window's nights, if it has others, and return what to say if that failed.

    The window is the last nights without broken data. The new reference counts once the ledger is written.
    """
    sound = [night for night in ledger.standing.values() if not night.broken][-dataset.window :]
    numbers, before = [night.number for night in sound if has_stats(store, night)], promotion.current(ledger)
    if not numbers or numbers == before.nights:
        return []
    for superseded in ledger.references[-3:]:
        if not superseded.nights:  # the results of its nights have their own copies of its model
            shutil.rmtree(store.reference_folder(superseded.version), ignore_errors=True)
    try:
        promotion.promote(store, ledger, numbers, dataset.settings(), keeps_order=True)
    except InputError as error:
        return [f"The reference stays as it was, since the window's nights give none. {explain(error)}"]
    promotion.current(ledger).by_window = True
    if before.by_window:  # `promote --back` passes over these, and they hold on to no night
        promotion.current(ledger).replaced, before.nights = before.replaced, []
    return []
