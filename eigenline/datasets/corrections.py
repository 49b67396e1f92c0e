"""Telling a batch that corrects an earlier one from a new one that arrives under the same name."""

from collections import Counter

import numpy as np
import pandas as pd

from eigenline.core import AnyArray
from eigenline.datasets.store import DataSetStore
from eigenline.datasets.stored_nights import stats_or_none
from eigenline.formats.ledger import Ledger, Night
from eigenline.prepare.stats import TableStats


def corrected_night(store: DataSetStore, ledger: Ledger, title: str, tonight: TableStats) -> int:
    """The number of the last night of this name, if most of its rows have come again and last night's less so."""

    def repeated_share(night: Night) -> float:
        then = stats_or_none(store, night)
        if then is None or then.names != tonight.names:
            return 0
        return float(np.isin(_row_hashes(then), _row_hashes(tonight)).mean())

    earlier = next((night for night in reversed(ledger.accepted) if night.batch == title), None)
    if earlier is None or (share := repeated_share(earlier)) <= 0.5:
        return 0
    return earlier.number if earlier is ledger.accepted[-1] or share > repeated_share(ledger.accepted[-1]) else 0


def uncorrected(ledger: Ledger) -> list[Night]:
    """The accepted nights that no later one replaces.

    A correction may change every row, so a name that comes just twice, among names that come once, is one too.
    """
    corrected, uses = {night.corrects for night in ledger.accepted}, Counter(night.batch for night in ledger.accepted)
    last = {night.batch: night for night in ledger.accepted}
    names_are_unique = 2 * list(uses.values()).count(1) >= len(uses)
    corrected |= {
        night.number
        for night in ledger.accepted
        if names_are_unique and uses[night.batch] == 2 and last[night.batch] is not night
    }
    return [night for night in ledger.accepted if night.number not in corrected]


def _row_hashes(observed: TableStats) -> AnyArray:
    return pd.util.hash_pandas_object(pd.DataFrame(observed.sample.values[:, :200]), index=False).to_numpy()
