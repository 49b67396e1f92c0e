"""A reference that follows a data set's latest nights."""

import shutil

from eigenline.datasets.references import promotion
from eigenline.datasets.references.stored_nights import has_stats
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, explain
from eigenline.formats.ledger import Ledger
from eigenline.pipeline.fit.matching import changed_in_meaning
from eigenline.schemas.dataset import DataSet
from eigenline.words import listing

_LEAST_ROWS = 20


def follow(store: DataSetStore, ledger: Ledger, dataset: DataSet) -> list[str]:
    """Fit the reference again to the window's nights, if it has others, and return any notes for the night.

    The window is the last nights without broken data. The new reference counts once the ledger is written.
    """
    numbers, before = _nights_in(store, ledger, dataset.window), promotion.current(ledger)
    if not numbers or numbers == before.nights:
        return []
    for superseded in ledger.references[-3:]:
        if not superseded.nights:  # the results of its nights have their own copies of its model
            shutil.rmtree(store.reference_folder(superseded.version), ignore_errors=True)
    try:
        earlier = promotion.load(store, ledger, dataset.settings())
        model = promotion.promote(store, ledger, numbers, dataset.settings(), keeps_order=True)
    except InputError as error:
        return [f"The reference stays as it was, since the window's nights give none. {explain(error)}"]
    promotion.current(ledger).by_window = True
    if before.by_window:  # `promote --back` passes over these, and they hold on to no night
        promotion.current(ledger).replaced, before.nights = before.replaced, []
    changed = changed_in_meaning(model, earlier)
    return [f"As the window moved, another pattern took the place of {listing(changed)}."] if changed else []


def _nights_in(store: DataSetStore, ledger: Ledger, window: int) -> list[int]:
    """Return the numbers of the last sound nights: more than ``window`` if a fit needs their rows, or else none."""
    sound = [night for night in ledger.standing.values() if not night.broken and has_stats(store, night)]
    for size in range(min(window, len(sound)), len(sound) + 1):
        if sum(night.rows for night in sound[-size:]) >= _LEAST_ROWS:
            return [night.number for night in sound[-size:]]
    return []
