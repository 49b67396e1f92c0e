"""The last values of each series, which a data set that follows changes carries from night to night."""

from contextlib import suppress

import pandas as pd

from eigenline.datasets.store import DataSetStore
from eigenline.formats.ledger import Ledger, NightEntry, Period

_NAME = "latest.parquet"


def before(store: DataSetStore, ledger: Ledger, period_key: tuple[str, int]) -> pd.DataFrame:
    """Return the values that a period's first rows are held against. There are none if it is the first."""
    name, series = period_key
    earlier = [night for night in _of_series(ledger, series) if night.period < name]
    return _read(store, earlier[-1].number) if earlier else pd.DataFrame()


def keep(latest: pd.DataFrame, store: DataSetStore, number: int) -> None:
    """Write a night's last values into its folder."""
    latest.to_parquet(store.night_folder(number) / _NAME)


def rerun_what_follows(store: DataSetStore, ledger: Ledger, period: Period, number: int) -> None:
    """Mark the next period to be run again, if night ``number`` came after it and ends on other values than it saw."""
    nights = _of_series(ledger, period.series)
    later = next((night for night in nights if night.period > period.name), None)
    seen = [night for night in nights if night.period <= period.name][-1:]
    if later and not any(_read(store, night.number).equals(_read(store, number)) for night in seen):
        next(known for known in ledger.periods if known.key == later.period_key).again = True


def _of_series(ledger: Ledger, series: int) -> list[NightEntry]:
    return [night for night in ledger.standing.values() if night.series == series]


def _read(store: DataSetStore, number: int) -> pd.DataFrame:
    """Return the stored rows; none if the file is gone or damaged.

    Each series then begins again, and the night says so.
    """
    with suppress(OSError, ValueError):
        return pd.read_parquet(store.night_folder(number) / _NAME)
    return pd.DataFrame()
