"""``fitted_rows.parquet``: a sample of the rows that a model was fitted to, which `apply` holds a batch against.

It has the model's columns alone: no id, time or target. It lies beside the model's folder and not in it, so that a
model can be handed on without any row.
"""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from eigenline.errors import InputError
from eigenline.model.reference import FittedRows
from eigenline.sources.block import Block
from eigenline.sources.files.opening import filesystem

NAME = "fitted_rows.parquet"


def write_fitted_rows(fitted: FittedRows, numeric: list[str], folder: Path) -> None:
    """Write the numbers, the categories, and last each row's severity."""
    block = fitted.block
    facts = {"rows": fitted.rows, "numeric": len(numeric), "in_order": "time" in block.side}
    columns = [*block.values[:, : len(numeric)].T, *block.text.values(), fitted.severity]
    table = pa.Table.from_arrays(list(map(pa.array, columns)), [*numeric, *block.text, ""])
    pq.write_table(table.replace_schema_metadata({"eigenline": json.dumps(facts)}), folder / NAME, use_dictionary=False)


def read_fitted_rows(result: str) -> FittedRows | None:
    """Return the rows in a result folder, or None if it has none."""
    system, path = filesystem(f"{result}/{NAME}")
    if not system.isfile(path):
        return None
    try:
        table = pq.ParquetFile(pa.BufferReader(system.cat_file(path))).read()
        facts = json.loads(table.schema.metadata[b"eigenline"])
    except (pa.ArrowException, KeyError, TypeError) as error:
        raise InputError(f"{result}/{NAME} is damaged ({error}). Delete it, or run again.") from error
    *columns, severity = (column.combine_chunks() for column in table.columns)
    numeric, order = facts["numeric"], np.arange(len(table))
    values = np.array(columns[:numeric], float).reshape(numeric, len(table)).T
    text = dict(zip(table.column_names[numeric:-1], columns[numeric:], strict=True))
    side = {"time": pa.array(order.astype(float))} if facts["in_order"] else {}
    return FittedRows(Block(values, order, side, text), severity.to_numpy(), facts["rows"])
