"""Telling a batch that corrects an earlier one from a new one that arrives under the same name."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from eigenline.core import AnyArray
from eigenline.datasets.batch import Batch, date_in
from eigenline.datasets.store import DataSetStore
from eigenline.datasets.stored_nights import stats_or_none
from eigenline.errors import InputError
from eigenline.formats.ledger import Ledger, Night
from eigenline.pipeline.analysis import Analysis
from eigenline.prepare.stats import TableStats
from eigenline.words import quoted


def corrected_night(store: DataSetStore, ledger: Ledger, title: str, tonight: TableStats) -> int:
    """The number of the last night of this name or date, if most of its rows are back and last night's less so."""
    named = [night for night in ledger.accepted if night.batch == title]
    day = date_in(title)
    dated = [night for night in ledger.accepted if day and night.date == day]
    earlier = next(reversed(named or dated), None)
    if earlier is None or (share := _repeated_share(store, earlier, tonight)) <= 0.5:
        return 0
    last = ledger.accepted[-1]
    return earlier.number if earlier is last or share > _repeated_share(store, last, tonight) else 0


def replaced_night(store: DataSetStore, ledger: Ledger, batch: Batch, analysis: Analysis) -> Night | None:
    """The night whose scores tonight's take the place of, in the history and in the database.

    That deletes rows, so a batch of another name must bring most of them again: two sites may share a day.
    """
    assert analysis.night
    if not batch.is_whole:
        return ledger.nights[batch.replaces - 1] if batch.replaces else None
    same = next((night for night in reversed(ledger.accepted) if night.batch == batch.title), None)
    # A name such as since_2026-01-01.csv has a date, and rows of ever later days.
    same_day = batch.date and (not analysis.night.examined.by_date or abs(_days(batch.date, analysis)) < 2)
    if same and same.is_whole and (same.again or same_day):
        return same
    sent = analysis.night.verdict.replaced
    night = ledger.nights[sent.arrival - 1] if sent and sent.arrival > 0 else None
    if (
        night
        and night.is_whole
        and (night.batch == batch.title or _repeated_share(store, night, analysis.checked.stats) > 0.5)
    ):
        return night
    return None


def _days(date: str, analysis: Analysis) -> float:
    """From a date to the middle of tonight's times."""
    assert analysis.night
    return float(analysis.night.examined.compared.tonight.day - np.datetime64(date, "D").astype(int))


def outgrown_night(store: DataSetStore, ledger: Ledger, title: str, tonight: TableStats) -> int:
    """The number of the last night of this name, if tonight has most of its rows, and more."""
    last = next((night for night in reversed(ledger.accepted) if night.batch == title), None)
    outgrown = last and tonight.digest.count > last.rows and _repeated_share(store, last, tonight) > 0.5
    return last.number if last and outgrown else 0


def places(ledger: Ledger) -> dict[int, int]:
    """Each accepted night's place, by its number. Those of 0.1.0 have none stored."""
    found, uses = dict[int, int](), Counter(night.batch for night in ledger.accepted)
    for night in ledger.accepted:
        corrects = 0 if night.place or 2 * uses[night.batch] > uses.total() else night.corrects
        found[night.number] = night.place or found.get(corrects, night.number)
    return found


def standing_nights(ledger: Ledger) -> dict[int, Night]:
    """The accepted nights that were not replaced, by their place."""
    return {place: ledger.nights[number - 1] for number, place in places(ledger).items()}


def ask_again(ledger: Ledger, number: int, name: str) -> None:
    """Mark a night, as it was last sent, to be handled again."""
    if number not in (place := places(ledger)):
        raise InputError(f"{quoted(name)} has no accepted night {number}. `eigenline status` lists the nights.")
    night = standing_nights(ledger)[place[number]]
    overwritten = any(later.batch == night.batch for later in ledger.accepted if later.number > night.number)
    if not night.span and (overwritten or not night.is_whole):
        raise InputError(
            f"The rows of night {number} can no longer be told apart in {night.batch}. That takes --since."
        )
    night.again = True


def _repeated_share(store: DataSetStore, night: Night, tonight: TableStats) -> float:
    then = stats_or_none(store, night)
    if then is None or then.names != tonight.names:
        return 0
    return float(np.isin(_row_hashes(then), _row_hashes(tonight)).mean())


def first_sending(ledger: Ledger, batch: Batch, corrects: int) -> int | None:
    """The night that an undated batch takes the place of. One export that is overwritten every night replaces none."""
    title, uses = batch.title, Counter(night.batch for night in ledger.accepted)
    if not batch.is_whole:
        return batch.replaces or None
    if same := [night for night in ledger.accepted if night.batch == title and (batch.date or night.again)]:
        return same[-1].number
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
        if names_are_unique and last[night.batch].is_whole and uses[night.batch] == 2 and last[night.batch] is not night
    }
    return [night for night in ledger.accepted if night.number not in corrected]


def _row_hashes(observed: TableStats) -> AnyArray:
    return pd.util.hash_pandas_object(pd.DataFrame(observed.sample.values[:, :200]), index=False).to_numpy()
