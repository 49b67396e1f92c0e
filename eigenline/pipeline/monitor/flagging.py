"""The flagged rows of a table: how many, in which episodes, and the columns to blame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from eigenline.core import Array
from eigenline.core.outliers.detector import MOST_BLAMED
from eigenline.core.sampling import smallest
from eigenline.model.model import Model
from eigenline.pipeline.monitor import known_outliers
from eigenline.pipeline.monitor.episodes import FlaggedRows, flagged_rows
from eigenline.pipeline.monitor.nights import WatchedNight
from eigenline.pipeline.score.naming import Naming, distinct_names
from eigenline.pipeline.score.scoring import ScoredRows
from eigenline.pipeline.validate.validation import Checked
from eigenline.sources.block import Block
from eigenline.watch.incidents import Finding

_PLOTTED = 50  # worst rows, which the biplot always shows


@frozen(eq=False)
class Monitoring:
    """A table's flagged rows and, if it has a past, the findings and figures on how it differs from that."""

    rows: FlaggedRows
    flagged: pd.DataFrame  # the worst rows, with observed against expected
    worst: Block  # the few worst of those, whole
    findings: Sequence[Finding] = ()  # behind an alarm, by the user's columns
    drift: dict[str, Any] | None = None
    matched: Array | None = None  # the batch's own loadings, matched and signed to the reference

    @property
    def status(self) -> str:
        """Return "alarm" if there is any finding, and otherwise "ok"."""
        return "alarm" if self.findings else "ok"


def watch_rows(checked: Checked, model: Model, scored: ScoredRows, night: WatchedNight | None) -> Monitoring:
    """Return the table's flagged rows with no findings, which is all there is to say of a table that has no past."""
    naming, worst = Naming(checked), scored.lists["worst"].rows()
    few = worst.take(smallest(-worst.beside("severity"), _PLOTTED))
    if night and night.blame:
        return Monitoring(night.rows, _blame_table(night.batch.names, worst, naming), few)
    places, severity, times = (
        None if parts[0] is None else np.concatenate(parts) for parts in zip(*scored.notable, strict=True)
    )
    assert places is not None and severity is not None
    codes = np.full(len(severity), -1, np.int32)
    codes[severity > 1] = np.concatenate(scored.blamed)
    at, news = places.searchsorted(naming.rows(worst)), severity.copy()
    news[at[known_outliers.among(worst, severity[at], model.known_outliers)]] = 0
    rows = flagged_rows(model.columns.origins, severity, news, codes, times, places)
    if times is None and rows.worst:
        names = dict(zip(at.tolist(), naming.ids(worst).to_pylist(), strict=True))
        rows = evolve(rows, worst=evolve(rows.worst, id=str(names.get(int(news.argmax())) or "")))
    return Monitoring(rows, _blame_table(model.columns.labels, worst, naming), few)


def _blame_table(names: Sequence[str], block: Block, naming: Naming) -> pd.DataFrame:
    blamed, observed, expected = (block.side[role].flatten().to_numpy() for role in ("blamed", "observed", "expected"))
    named = np.flatnonzero(blamed >= 0)
    at = named // MOST_BLAMED
    ours = {
        "severity": block.beside("severity")[at],
        "column": pd.array(np.array(names)[blamed[named]], "str"),
        "observed": observed[named],
        "expected": expected[named],
    }
    lead = naming.table(block.take(at), [], np.empty((len(at), 0)), {}).to_pandas()
    lead.columns = distinct_names(ours, lead.columns)
    return lead.assign(**ours).sort_values("severity", ascending=False, kind="stable")
