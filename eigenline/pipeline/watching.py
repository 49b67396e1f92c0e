"""The flagged rows of a table: how many, in which episodes, and the columns to blame."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from eigenline.core import AnyArray, Array
from eigenline.core.monitoring.alarms import Measures
from eigenline.core.monitoring.detector import MOST_BLAMED
from eigenline.core.sampling import smallest
from eigenline.model.model import Model
from eigenline.pipeline import known_outliers
from eigenline.pipeline.naming import Naming, distinct_names
from eigenline.pipeline.scoring import Scored
from eigenline.pipeline.validation import Checked
from eigenline.sources.block import Block

_MOST_EPISODES, _PLOTTED = 20, 50


class Blame(NamedTuple):
    column: str
    level: str
    high: bool


@frozen
class Episode:
    """A run of flagged rows. Its ends are times, or with no time column the numbers of the rows."""

    rows: int
    start: float
    end: float
    blame: Blame
    severity: float
    id: str = ""  # of its worst row


@frozen(eq=False)
class Monitoring:
    blamed: Counter[Blame]  # the flagged rows of each
    worst_episode: Episode | None  # by its highest severity
    episodes: list[Episode]  # the gravest, if there are times
    flagged: pd.DataFrame  # the worst rows, with observed against expected
    worst: Block  # the few worst of those, whole
    severity: AnyArray  # of every row, in time order
    news: AnyArray  # the same, with 0 for the reference's known outliers
    times: Array | None
    drift: dict[str, Any] | None = None
    stories: Sequence[Episode] = ()  # behind an alarm
    measures: Measures | None = None
    matched: Array | None = None  # the batch's own loadings, matched and signed to the reference

    @property
    def status(self) -> str:
        return "alarm" if self.drift and self.drift["changed"] else "ok"


def watch_rows(checked: Checked, model: Model, scored: Scored) -> Monitoring:
    """The rows alone, which is all there is to say of the table that the model was fitted to."""
    naming = Naming(checked)
    severity, times = np.concatenate(scored.severity), np.concatenate(scored.times) if scored.times else None
    codes = np.full(len(severity), -1, np.int32)
    codes[severity > 1] = np.concatenate(scored.blamed)
    worst, news = scored.lists["worst"].rows(), severity.copy()
    at = naming.rows(worst)
    news[at[known_outliers.among(worst, severity[at], model.known_outliers)]] = 0
    few = worst.take(smallest(-severity[at], _PLOTTED))
    if times is not None and (np.diff(times) < 0).any():
        order = np.argsort(times, kind="stable")
        severity, news, times, codes = severity[order], news[order], times[order], codes[order]

    blamed: Counter[Blame] = Counter()
    for code, rows in zip(*np.unique(codes[codes >= 0], return_counts=True), strict=True):
        blamed[_blame(model, code)] += int(rows)
    highest, episodes = _episodes(model, news, codes, times)
    if times is None and highest:
        names = dict(zip(at.tolist(), naming.ids(worst).to_pylist(), strict=True))
        highest = evolve(highest, id=str(names.get(int(news.argmax())) or ""))
    return Monitoring(blamed, highest, episodes, _blame_table(model, worst, naming), few, severity, news, times)


def _blame(model: Model, code: int) -> Blame:
    feature = model.columns.origins[code // 2]
    return Blame(feature.column, feature.level, bool(code % 2))


def _episodes(
    model: Model, severity: AnyArray, codes: AnyArray, times: Array | None
) -> tuple[Episode | None, list[Episode]]:
    starts, ends = np.flatnonzero(np.diff(severity > 1, prepend=False, append=False)).reshape(-1, 2).T

    def episode(at: int) -> Episode:
        run = slice(starts[at], ends[at])
        start, end = (starts[at] + 1, ends[at]) if times is None else times[[starts[at], ends[at] - 1]]
        blame = _blame(model, int(np.bincount(codes[run], np.log(severity[run])).argmax()))
        return Episode(int(ends[at] - starts[at]), float(start), float(end), blame, float(severity[run].max()))

    worst = episode(int(np.searchsorted(ends, severity.argmax(), "right"))) if len(starts) else None
    if times is None:
        return worst, []
    gravity = np.append(0, np.cumsum(np.log(np.maximum(severity, 1)) + 0.1))
    return worst, list(map(episode, np.argsort(gravity[starts] - gravity[ends], kind="stable")[:_MOST_EPISODES]))


def _blame_table(model: Model, block: Block, naming: Naming) -> pd.DataFrame:
    blamed, observed, expected = (block.side[role].flatten().to_numpy() for role in ("blamed", "observed", "expected"))
    named = np.flatnonzero(blamed >= 0)
    at = named // MOST_BLAMED
    ours = {
        "severity": block.beside("severity")[at],
        "column": pd.array(np.array(model.columns.features)[blamed[named]], "str"),
        "observed": observed[named],
        "expected": expected[named],
    }
    lead = naming.table(block.take(at), [], np.empty((len(at), 0)), {}).to_pandas()
    lead.columns = distinct_names(ours, lead.columns)
    return lead.assign(**ours).sort_values("severity", ascending=False, kind="stable")
