"""Each row's move since the night before, and the columns behind it."""

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from eigenline.core import AnyArray
from eigenline.model.notes import Note, Topic
from eigenline.pipeline.rank.ranking import ADDS, Ranking


@frozen(eq=False)
class Previous:
    """The ranking of the night that moves are measured from."""

    batch: str
    ranking: pd.DataFrame
    is_complete: bool  # whether that lists every row
    same_weights: bool  # whether that night had tonight's reference


def for_tomorrow(ranking: Ranking) -> pd.DataFrame:
    """Return the part of a night's ranking to store, so that `with_moves` can compare the next night with it."""
    ranking = ranking.latest
    return ranking.frame[["rank", "filled_cells", *(ADDS + name for name in ranking.itemized)]].assign(
        id=ranking.ids.astype(str)
    )


def with_moves(ranking: Ranking, previous: Previous) -> Ranking:
    """Return the ranking with each row's previous rank, move and its causes; as it is if no id was in both."""
    ids, then = ranking.ids.astype(str), previous.ranking.drop_duplicates("id", keep=False).set_index("id")
    before = then.reindex(ids.where(~ids.duplicated(keep=False))).reset_index(drop=True)
    both = before["rank"].notna() & ranking.frame["rank"].notna()
    if not both.any():
        return ranking
    frame, findings = ranking.frame.copy(), []
    places = pd.DataFrame({"then": before["rank"], "now": frame["rank"].where(both)})
    absent, new = len(then) - both.sum(), len(frame) - both.sum()
    if (absent or new) and ranking.is_complete and previous.is_complete:  # passing a row that has gone is no move
        places = places.rank(method="min")
        findings = [Note(Topic.IDS_DIFFER, figures={"both": both.sum(), "gone": absent, "new": new})]
    _insert_moves(frame, before, places, ranking.itemized if previous.same_weights else [], np.zeros(len(frame)))
    return evolve(ranking, frame=frame, since=previous.batch, findings=findings)


def with_moves_by_period(ranking: Ranking) -> Ranking:
    """Return a panel's ranking with each row's move since the period before, among the rows that both have."""
    frame, periods = ranking.frame.copy(), pd.factorize(ranking.frame[ranking.period])[0]
    keys = pd.MultiIndex.from_arrays([periods, ranking.ids])
    known = ~keys.duplicated(keep=False) & ranking.ids.notna().to_numpy()
    before = (
        frame[known]
        .set_axis(keys[known])
        .reindex(pd.MultiIndex.from_arrays([np.where(known, periods + 1, -1), ranking.ids]))
    )
    before = before.reset_index(drop=True)
    both = before["rank"].notna() & frame["rank"].notna()
    if not both.any():
        return ranking
    places = (
        pd.DataFrame({"then": before["rank"], "now": frame["rank"]})[both].groupby(periods[both]).rank(method="min")
    )
    _insert_moves(frame, before, places.reindex(frame.index), ranking.itemized, periods)
    return evolve(ranking, frame=frame, since=f"the {ranking.period} before")


def _insert_moves(
    frame: pd.DataFrame, before: pd.DataFrame, places: pd.DataFrame, itemized: list[str], periods: AnyArray
) -> None:
    at = list(frame).index("percentile") + 1
    frame.insert(at, "previous_rank", before["rank"].astype("Int64"))
    frame.insert(at + 1, "move", (places["then"] - places["now"]).astype("Int64"))
    frame.insert(at + 2, "moved_by", _causes(frame, before, itemized, periods))


def _causes(frame: pd.DataFrame, before: pd.DataFrame, itemized: list[str], periods: AnyArray) -> list[str]:
    """Return, for each row, the two columns that did most to move its score, as text.

    A change that all rows share moves none of them.
    """
    names = [name for name in itemized if ADDS + name in before]
    adds = [ADDS + name for name in names]
    gains = frame[adds] - before[adds]
    changes = np.nan_to_num((gains - gains.groupby(periods).transform("median")).to_numpy(float))
    leading = np.argsort(-changes * np.where(changes.sum(1, keepdims=True) < 0, -1, 1), axis=1)[:, :2]
    causes = (
        ", ".join(f"{names[at]} {row[at]:+.2f}" for at in columns if abs(row[at]) >= 0.005)
        for row, columns in zip(changes, leading, strict=True)
    )
    gappy = frame["filled_cells"] + before["filled_cells"] > 0
    return [
        f"{cause} (with filled cells)" if cause and gaps else cause for cause, gaps in zip(causes, gappy, strict=True)
    ]
