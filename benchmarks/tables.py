"""Generated inputs, written a piece at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

_PIECE_CELLS = 100_000_000


def table(rows, columns, seed=0, factors=3, dtype=np.float64, categories=0, gaps=0.0, beside=()):
    """Columns that share some factors. The last ``categories`` are text; ``beside`` names any further columns."""
    rng, mixing = np.random.default_rng(seed + 1), np.random.default_rng(0).normal(size=(columns, factors))
    causes, cells = rng.normal(size=(factors, rows)), {}
    for number, weights in enumerate(mixing):
        values = weights @ causes + 0.4 * rng.normal(size=rows)
        missing = rng.random(rows) < gaps if gaps else None
        if number < columns - categories:
            cells[f"x{number}"] = pa.array(values.astype(dtype), mask=missing)
        else:
            codes = np.digitize(values / values.std(), [-0.8, 0, 0.8])
            cells[f"x{number}"] = pa.array(["north", "east", "south", "west"]).take(pa.array(codes, mask=missing))
    others = {
        "amount": lambda: causes.sum(0) + rng.normal(size=rows),
        "bought": lambda: (causes.sum(0) + rng.normal(size=rows) > 0).astype(int),
        "weight": lambda: rng.lognormal(size=rows),
        "time": lambda: np.datetime64("2026-01-01", "ms") + np.arange(rows) * (30 * 86_400_000 // rows),  # 30 days
    }
    return pa.table(cells | {name: others[name]() for name in beside})


def write(path, rows, columns, **kinds):
    step = min(rows, _PIECE_CELLS // columns, 1_000_000)
    piece = table(step, columns, **kinds)
    writing = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with writing(path, piece.schema) as writer:
        for seed in range(rows // step):
            writer.write_table(table(step, columns, seed, **kinds) if seed else piece)
    return path
