"""Which night a batch follows. A late or corrected batch arrives after nights that come after it."""

from collections.abc import Sequence

import pandas as pd

from eigenline.datasets.batch import date_in
from eigenline.datasets.store import DataSetStore
from eigenline.formats.ledger import Ledger, Night
from eigenline.pipeline.moves import Previous

RANKED_NIGHTS = 10  # whose rankings are kept to measure moves from


def previous_ranking(store: DataSetStore, ledger: Ledger, title: str, corrects: int) -> Previous | None:
    """The ranking of the night that the batch ``title`` follows, unless it is gone or damaged."""
    nights = ledger.accepted[-RANKED_NIGHTS:]
    night = night_before(nights, title, corrects)
    if night is None:
        return None
    try:
        ranking = pd.read_parquet(store.night_folder(night.number) / "ranking.parquet")
    except (OSError, ValueError):
        return None
    return Previous(night.batch, ranking, len(ranking) == night.rows, night.reference == ledger.reference)


def night_before(nights: Sequence[Night], title: str, corrects: int) -> Night | None:
    """By the dates in the names if all have one, else by arrival. A correction takes the corrected night's place."""
    tonight = nights[-1].number + 1
    batches = [*((night.number, night.batch, night.corrects) for night in nights), (tonight, title, corrects)]
    names = [name for _, name, _ in batches]
    dates = {name: (date,) for name in names if (date := date_in(name))}
    places: dict[int, tuple[Sequence[str], int]] = {}
    for at, (number, name, corrected) in enumerate(batches):
        if dates.keys() >= set(names) and len(dates) > 1:
            places[number] = (dates[name], names.index(name))
        elif corrected and not _is_rolling(name, names[:at]):
            places[number] = places.get(corrected, ((), corrected))
        else:
            places[number] = ((), number)
    earlier = (night for night in reversed(nights) if places[night.number] < places[tonight])
    return max(earlier, key=lambda night: places[night.number], default=None)


def _is_rolling(name: str, earlier: list[str]) -> bool:
    """One export that is overwritten every night may change so slowly that each looks like a correction."""
    return 2 * earlier.count(name) > len(earlier)
