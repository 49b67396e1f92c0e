"""Vectors: how often new topics and unchanged nights alarm, and the time of a list column against plain columns.

`python -m benchmarks.vectors FILE` measures the alarms on another Parquet file with `category` and `embedding`.
"""

import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.datasets import load_digits

import eigenline
from benchmarks.measuring import compare, scratch
from tests.support import REFERENCE

SIZES, STREAMS, JUDGED = (3, 20, 50, 100, 200, 400), 8, 4


def alarms(table, size, rng):
    """Return whether each unchanged night alarms, and each night with 30% of its rows from topics that were held out.

    A quarter of the topics are held out. The watch sees up to 14 nights first, and no row of those comes again.
    """
    topics = rng.permutation(table["category"].unique())
    is_new = table["category"].isin(topics[: len(topics) // 4])
    old, new = (rows[["embedding"]].sample(frac=1, random_state=rng) for rows in (table[~is_new], table[is_new]))
    watch, nights, changed = eigenline.Watch(), min(len(old) // size - 1, 14), round(0.3 * size)
    unchanged = [watch.observe(old[night * size :][:size]).status == "alarm" for night in range(nights)][1:]
    later, caught = old[nights * size :], []
    for _ in range(JUDGED):
        rows = later.sample(size, random_state=rng)
        unchanged.append(watch.judge(rows).status == "alarm")
        caught.append(watch.judge(pd.concat([rows[changed:], new.sample(changed, random_state=rng)])).status == "alarm")
    return unchanged, caught, nights


def print_alarms(name, table):
    for size in SIZES:
        unchanged, caught, nights = zip(
            *(alarms(table, size, np.random.default_rng([size, seed])) for seed in range(STREAMS)), strict=True
        )
        unchanged, caught = np.concatenate(unchanged), np.concatenate(caught)
        print(
            f"{name}, nights of {size} after {np.median(nights):.0f}: {caught.sum()} of {len(caught)} with new topics "
            f"alarm, and {unchanged.sum()} of {len(unchanged)} unchanged"
        )


def processor_seconds(path):
    started = time.process_time()
    result = eigenline.analyze(path)
    _ = result.scores, result.summary
    return time.process_time() - started


def print_speed(rows=100_000, length=384):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((rows, 60), "f4") @ rng.standard_normal((60, length), "f4")
    matrix += 4 * rng.standard_normal((rows, length), "f4")
    matrix[:, :3] *= 1e-7  # dead dimensions, as real models have
    with scratch() as folder:
        paths = folder / "lists.parquet", folder / "plain.parquet"
        offsets = np.arange(rows + 1, dtype="i4") * length
        pq.write_table(pa.table({"embedding": pa.ListArray.from_arrays(offsets, matrix.ravel())}), paths[0])
        pd.DataFrame(matrix).add_prefix("x").to_parquet(paths[1])
        lists, plain = np.min([list(map(processor_seconds, paths)) for _ in range(3)], 0)
    compare(f"{rows:,} lists of {length}, processor time", lists, "plain columns", plain)


def main():
    print_alarms("banking", pd.read_parquet(REFERENCE.parent / "tables" / "banking.parquet"))
    pixels, digits = load_digits(return_X_y=True)
    print_alarms("digits", pd.DataFrame({"category": digits, "embedding": list(pixels)}))
    print_speed()


if __name__ == "__main__":
    print_alarms(sys.argv[1], pd.read_parquet(sys.argv[1]))
