"""A panel's ranking over time: in the summary and in sentences."""

from collections.abc import Iterator

import pandas as pd

from eigenline.pipeline.rank.ranking import Ranking
from eigenline.report import Section
from eigenline.words import count

_LEADERS, _MOST_PERIODS = 5, 200


def places_of(ranking: Ranking) -> pd.DataFrame:
    """Return the ranked rows with the columns id, period and rank, the latest period first."""
    frame = ranking.frame
    return pd.DataFrame({"id": ranking.ids, "period": frame[ranking.period], "rank": frame["rank"]}).dropna()


def section(ranking: Ranking) -> Section:
    """Return the summary's account of a panel: each period's leaders, and who rose and fell most."""
    assert ranking.periods
    places, labels = places_of(ranking), ranking.periods.labels.to_pylist()
    leaders = dict(iter(places.groupby("period").head(_LEADERS).groupby("period")))
    periods = [
        {"period": label, "rows": rows, "top": leaders[label][["id", "rank"]].to_dict("records")}
        for label, rows in zip(labels[:_MOST_PERIODS], ranking.periods.sizes.tolist(), strict=False)
        if label in leaders
    ]
    return {
        "column": ranking.periods.name,
        "count": len(labels),
        "first": labels[-1],
        "latest": labels[0],
        "periods": periods[::-1],
        **_movers(places),
    }


def _movers(places: pd.DataFrame) -> Section:
    """Return who rose and who fell most from the earliest listed period to the latest, of those ranked in both."""
    if places["period"].nunique() < 2:
        return {}
    now, then = (places[places["period"] == places["period"].iloc[at]] for at in (0, -1))
    both = then.drop_duplicates("id", keep=False).merge(now.drop_duplicates("id", keep=False), on="id")
    gains = both["rank_x"].rank(method="min") - both["rank_y"].rank(method="min")
    both = both.rename(columns={"period_x": "since", "rank_x": "from", "rank_y": "to"}).drop(columns="period_y")
    ways = {"rose_most": gains, "fell_most": -gains}
    return {way: both.loc[[steps.idxmax()]].to_dict("records")[0] for way, steps in ways.items() if (steps > 0).any()}


def sentences(period: Section) -> Iterator[str]:
    """Yield sentences on the periods that a panel spans, and on who rose and fell most."""
    if period["count"] > 1:
        yield (
            f"Ranks are within each {period['column']}, and scores are on one scale for all "
            f"{count(period['count'], 'period')}, from {period['first']} to {period['latest']}."
        )
    moves = [
        f"{mover['id']} {verb} most ({mover['from']} to {mover['to']})"
        for verb in ("rose", "fell")
        if (mover := period.get(f"{verb}_most"))
    ]
    if moves:
        yield f"Since {(period.get('rose_most') or period['fell_most'])['since']}, {' and '.join(moves)}."
