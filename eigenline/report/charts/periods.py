"""A panel's ranks over time."""

from eigenline.pipeline.rank.ranking import Ranking
from eigenline.report.charts.theme import PALETTE, Spec, field, tips
from eigenline.report.sentences.periods import places_of
from eigenline.words import shortened

_LINES, _MOST_DRAWN = 8, 60


def leaders_over_time(ranking: Ranking) -> dict[str, Spec]:
    """Return the chart of the latest leaders' ranks by period, by key; none unless they were ranked before."""
    if not ranking.periods:
        return {}
    places = places_of(ranking)
    leaders, periods = places["id"].unique()[:_LINES].tolist(), places["period"].unique()[:_MOST_DRAWN][::-1].tolist()
    drawn = places[places["id"].isin(leaders) & places["period"].isin(periods)].drop_duplicates(["id", "period"])
    if len(drawn) <= len(leaders):
        return {}
    names = dict(zip(leaders, shortened(list(map(str, leaders)), 24), strict=True))
    colours = {"domain": list(names.values()), "range": PALETTE[: len(names)]}
    encoding = {
        "x": field(
            "period",
            ranking.periods.name,
            "ordinal",
            scale={"domain": periods},
            axis={"labelOverlap": True, "labelAngle": 0},
        ),
        "y": field(
            "rank",
            "rank",
            scale={"type": "log", "reverse": True, "nice": False},
            axis={"format": "d", "values": [step * 10**power for power in range(7) for step in (1, 2, 5)]},
        ),
        "color": field("id", None, "nominal", scale=colours, legend={"columns": 4}),
        "tooltip": tips(id="row", period="period", rank="rank"),
    }
    rows = drawn.assign(id=drawn["id"].map(names)).to_dict("records")[::-1]
    return {
        "periods": {
            "height": 240,
            "data": {"values": rows},
            "mark": {"type": "line", "point": True, "order": False},
            "encoding": encoding,
        }
    }
