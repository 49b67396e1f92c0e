"""Telling a batch that corrects an earlier one from a new one that arrives under the same name."""

from collections import Counter
from collections.abc import Sequence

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


def first_sending(ledger: Ledger, title: str, corrects: int) -> int | None:
    """The night that an undated batch takes the place of. One export that is overwritten every night replaces none."""
    uses = Counter(night.batch for night in ledger.accepted)
    if 2 * uses[title] > uses.total():
        return None
    once = uses[title] == 1 and 2 * list(uses.values()).count(1) > len(uses) and not corrects
    # In a cycle of names, such as the weekdays, the one that comes again is the oldest.
    earlier = [night.number for night in ledger.accepted[1:] if night.batch == title and not _is_cycle(ledger, night)]
    return earlier[0] if once and earlier else corrects or None


def _is_cycle(ledger: Ledger, night: Night) -> bool:
    """Whether last night's name had come before too, just before this one's."""
    names = [each.batch for each in ledger.accepted]
    return names[ledger.accepted.index(night) - 1] == names[-1]


def as_corrected(ledger: Ledger, numbers: Sequence[int]) -> list[int]:
    """These nights, each as it was last sent."""
    latest = list(numbers)
    for night in ledger.accepted:
        latest = [night.number if number == night.corrects else number for number in latest]
    return sorted(set(latest))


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
