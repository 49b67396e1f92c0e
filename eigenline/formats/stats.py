"""What is kept of a night: ``moments.json`` and ``moments.npz``, and the rest of its sample in ``beside.parquet``."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eigenline.core.moments import Gaps, Mean, Moments, Rows
from eigenline.errors import InputError
from eigenline.formats import durable, packing
from eigenline.prepare.sampling import thinned
from eigenline.prepare.stats import TableStats, tally
from eigenline.sources.block import Block

LAYOUT: packing.Layout = {
    "Moments": (Moments, "count mean scatter gaps"),
    "Rows": (Rows, "parts"),
    "Mean": (Mean, "origin offset"),
    "Gaps": (Gaps, "cross together"),
}
STORED_ROWS = 5000


def write_stats(stats: TableStats, folder: Path) -> None:
    """Write a night's moments and a bounded sample of its rows.

    Ids and targets are kept as text, so that any two nights can be pooled.
    """
    sample = thinned(stats.sample, STORED_ROWS)
    content = {"names": stats.names, "digest": stats.digest, "sample": sample.values, "head": stats.head.values}
    packing.save(content | {"text": list(sample.text)}, folder, "moments", LAYOUT)
    beside = {role: cells for role, cells in sample.side.items() if role in ("group", "time", "weight")}
    for role in sample.side.keys() & {"id", "target"}:
        beside[role] = pc.if_else(
            sample.side[role].is_null(nan_is_null=True), None, sample.side[role].cast(pa.string())
        )
    text = {str(number): cells for number, cells in enumerate(sample.text.values())}
    pq.write_table(pa.table({"position": sample.position, **beside, **text}), folder / "beside.parquet")


def read_stats(folder: Path) -> TableStats:
    """Return the statistics that `write_stats` stored. Format 1 is the same, without text columns."""
    stored = packing.load(folder, "moments", LAYOUT)
    try:
        table = pq.ParquetFile(folder / "beside.parquet").read()
    except (pa.ArrowException, FileNotFoundError) as error:
        raise InputError(f"{folder} is damaged ({error!r}). Restore it from a back-up.") from error
    side = {key: table[key].combine_chunks() for key in table.column_names}
    text = {name: side.pop(str(number)) for number, name in enumerate(stored.get("text", ()))}
    sample = Block(stored["sample"], side.pop("position").to_numpy(), side, text)
    head = Block(stored["head"], np.arange(len(stored["head"])))
    if text:  # which the consecutive rows are stored without
        head = sample.take(np.arange(min(len(head), len(sample))))
    tallies = {name: tally(cells) for name, cells in text.items()}
    return TableStats(stored["names"], stored["digest"], sample, head, tallies=tallies)


def write_reading(settings: dict[str, Any], folder: Path) -> None:
    """Write reading.json: the settings that a night was read with, by their keys in the TOML file."""
    durable.write_whole(folder / "reading.json", json.dumps({"format": packing.FORMAT, "settings": settings}))


def read_reading(folder: Path) -> dict[str, Any] | None:
    """Return the settings that a night was read with, or None if they are not known, as in format 1."""
    with suppress(InputError, OSError, KeyError):
        return dict(packing.read_json(folder / "reading.json")["settings"])
    return None
