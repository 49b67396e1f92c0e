"""Reading what a data set's page shows. It takes no lock: each file that it reads is replaced whole."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from eigenline.datasets.nights import history
from eigenline.datasets.references.promotion import nights_to_promote
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError
from eigenline.formats.ledger import Ledger
from eigenline.formats.watch import read_memory
from eigenline.report.pages.dataset import Details, IdHistory
from eigenline.report.pages.overview import DataSetStatus
from eigenline.sources.files.opening import filesystem
from eigenline.watch.memory import Memory


def details_of(store: DataSetStore, status: DataSetStatus, series: int | None = None, row_id: str = "") -> Details:
    """Return what the page shows. Its charts are of ``series``, by default that of the first open incident."""
    dataset, ledger = store.read(), store.ledger()
    known = {night.series for night in ledger.accepted}
    troubled = [incident.series for incident in ledger.open_incidents]
    if series is None or series not in known:
        series = troubled[0] if troubled else min(known, default=0)
    memories = {number: _memory_of(store, ledger, number) for number in {series, *troubled}}
    ranks = f"{store.results(dataset)}/{history.NAME}"
    return Details(
        status=status,
        ledger=ledger,
        series=series,
        memories=memories,
        muted=dataset.mute,
        to_promote=nights_to_promote(ledger, (), 0),
        id_column=ledger.latest.id_column if ledger.latest else "",
        id_history=_history_of(ranks, row_id.strip()) if row_id.strip() else None,
    )


def _memory_of(store: DataSetStore, ledger: Ledger, series: int) -> Memory:
    """Return a series' watch, or an empty one if it is damaged or of an earlier format until the next night."""
    for night in [night for night in ledger.accepted if night.series == series][-1:]:
        with suppress(InputError, OSError):
            return read_memory(store.night_folder(night.number))
    return Memory()


def _history_of(location: str, row_id: str) -> IdHistory:
    """Return an id's score and rank by night. Where it has several rows in a night, that is the highest."""
    system, path = filesystem(location)
    with suppress(OSError, pa.ArrowInvalid, IndexError):
        nights = pyarrow.dataset.dataset(path, format="parquet", filesystem=system)
        is_wanted = pc.field(nights.schema.names[1]).cast(pa.string()) == row_id
        rows = nights.to_table(["night", "score", "rank"], is_wanted).sort_by("score").to_pylist()
        return IdHistory(row_id, {row["night"]: (row["score"], row["rank"]) for row in rows if row["rank"]})
    return IdHistory(row_id, {})
