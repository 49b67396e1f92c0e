"""``history.parquet``: every night's scores and ranks, kept as the night runs and published once it is committed."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from eigenline.datasets.store import DataSetStore
from eigenline.formats.ledger import Ledger, NightEntry
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.score.naming import distinct_names
from eigenline.sinks import sql
from eigenline.sinks.history import NAME, publish
from eigenline.sinks.parts import row_groups
from eigenline.sinks.writing import read_csv
from eigenline.sources.files.batch_names import date_in
from eigenline.sources.files.opening import Unreadable, filesystem, opened

DATE = "night_date"
_OURS = ("night", "score", "rank", DATE)


def keep_ranks(analysis: Analysis, folder: Path) -> None:
    """Leave a night's ids, scores and ranks in its folder, from where `update` publishes them once it is committed."""
    tables = _ranked_rows(analysis)
    first = next(tables)
    with pq.ParquetWriter(folder / NAME, first.schema, use_dictionary=False) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _ranked_rows(analysis: Analysis) -> Iterator[pa.Table]:
    """Yield tables of every row's id, score and rank, with its period and time if it has those."""
    scored, when = analysis.scored, [analysis.checked.columns.side.get(role) for role in ("period", "time")]
    for part, scores, ranks in zip(scored.parts, scored.scores, analysis.ranks, strict=True):
        end = 0
        for table in row_groups(part) if part is not None else ():
            start, end = end, end + len(table)
            score, rank = np.asarray(scores["rank"][start:end], float), np.asarray(ranks["rank"][start:end], np.int64)
            theirs = table.select([table.column_names[0], *(name for name in table.column_names[1:] if name in when)])
            theirs = theirs.rename_columns(distinct_names(_OURS, theirs.column_names))
            theirs = theirs.add_column(1, "score", pa.array(score, from_pandas=True))
            yield theirs.add_column(2, "rank", pa.array(rank, mask=rank == 0))


def update(store: DataSetStore, ledger: Ledger, results: str) -> None:
    """Publish the nights that the history lacks. Safe to repeat."""
    system, folder = filesystem(f"{results}/{NAME}")
    standing, is_there = ledger.standing, system.exists(folder)
    for place, night in standing.items():
        if not (night.in_history and is_there) and (ranks := _ranks(store, night, results)) is not None:
            day = date.fromisoformat(text) if (text := night.date or date_in(night.batch)) else None
            table = ranks.add_column(0, "night", pa.repeat(place, len(ranks))).append_column(
                DATE, pa.repeat(pa.scalar(day, pa.date32()), len(ranks))
            )
            publish(table, results, place, min(standing))
    for night in (night for night in ledger.accepted if not night.in_history):
        night.in_history = True


def _ranks(store: DataSetStore, night: NightEntry, results: str) -> pa.Table | None:
    """Return a night's ids, scores and ranks, or None if they are gone.

    They come from the night's own folder, or else from its result, as for a night of 0.1.0.
    """
    with suppress(OSError, pa.ArrowInvalid):
        return pq.ParquetFile(store.night_folder(night.number) / NAME).read()
    with suppress(Unreadable, pa.ArrowInvalid):
        return _from_result(f"{results}/{night.result}") if night.result else None
    return None


def _from_result(result: str) -> pa.Table:
    """Return the ids, scores and ranks in a result folder.

    ranking.csv has the scores, and lists only the ends of a large table. Other rows have a rank alone.
    """
    rows = pa.concat_tables(table.select([table.column_names[0], "rank"]) for table in sql.scores_of(result))
    with opened(f"{result}/ranking.csv") as stream:
        by_rank = read_csv(stream).groupby("rank")["score"].first()
    score = pa.array(by_rank.reindex(rows["rank"].to_numpy()), pa.float64())
    return rows.add_column(1, "score", score).rename_columns(
        [*distinct_names(_OURS, rows.column_names[:1]), *_OURS[1:3]]
    )
