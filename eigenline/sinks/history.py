"""``history.parquet``: a folder with a file for each night, which readers take for one table."""

from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from eigenline.formats import durable
from eigenline.sinks import sql
from eigenline.sources.files.opening import Unreadable, filesystem, find, is_remote, opened

NAME = "history.parquet"


def publish(rows: pa.Table, results: str, place: int, first_place: int) -> None:
    """Put a night's rows, which start with `night`, the id, `score` and `rank`, in the history beside the results."""
    folder = f"{results}/{NAME}"
    _write(_like_the_others(rows, folder, first_place), f"{folder}/{file_name(place)}")


def file_name(place: int) -> str:
    """Return the name of a night's file."""
    return f"night-{place:05}.parquet"


def _like_the_others(table: pa.Table, folder: str, first_place: int) -> pa.Table:
    """Return the table with its ids in the type that the other nights' files have, since readers need one schema.

    If its ids do not fit that type, every earlier file is rewritten with ids as text.
    """
    table = table.set_column(3, "rank", table["rank"].cast(pa.int64()))
    for location in (f"{folder}/{file_name(first_place)}", folder):  # its result may have been gone
        with suppress(Unreadable), opened(find([location])[0].location) as stream:
            first = pq.read_schema(stream).field(1)
            break
    else:
        return table
    with suppress(pa.ArrowInvalid):
        ids = table.column(1).cast(first.type)
        if ids.cast(pa.string()).equals(table.column(1).cast(pa.string())):  # 007 is not 7
            return table.set_column(1, first.name, ids)
    for file in reversed(find([folder])):  # the first file last, so that a crash leaves this to be done again
        earlier = pa.concat_tables(sql.stored_scores([file.location]))
        _write(earlier.set_column(1, first.name, earlier.column(1).cast(pa.string())), file.location)
    return table.set_column(1, first.name, table.column(1).cast(pa.string()))


def _write(table: pa.Table, location: str) -> None:
    """Write a table as a Parquet file in one step, so that no reader meets half of it."""
    pq.write_table(table, content := pa.BufferOutputStream())
    system, path = filesystem(location)
    if is_remote(location):
        system.makedirs(path.rpartition("/")[0], exist_ok=True)
        system.pipe_file(path, content.getvalue().to_pybytes())
    else:
        Path(path).parent.mkdir(exist_ok=True)
        draft = Path(path).parent.with_name(f".{NAME}")  # outside the folder, where no reader meets it
        draft.write_bytes(content.getvalue())
        durable.flush_one(draft)
        draft.replace(path)
