"""Any table in any dialect reads back the same, and no damage gives anything but a result or a message."""

import csv
import gzip
import io
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eigenline.errors import InputError
from tests.support import factor_table, numbers, read

DIALECTS = {
    "delimiter": [",", ";", "\t", "|"],
    "ending": ["\n", "\r\n", "\r"],
    "encoding": ["utf-8", "utf-8-sig", "utf-16"],
    "decimal": [".", ","],
    "grouped": [False, True],
    "minus": ["-{}", "−{}", "({})"],
    "unit": ["{}", "${}", "{} €", "{}%"],
    "missing": ["", "NA", "#N/A", "-"],
    "title": [False, True],
    "units": [False, True],
    "blank": [False, True],
    "trailing": [False, True],
    "totals": [False, True],
    "quoted": [False, True],
    "kind": ["csv", "gzip", "xlsx"],
}
PLAIN = {name: choices[0] for name, choices in DIALECTS.items()}


def write(table, path, dialect):
    def spell(value):
        if np.isnan(value):
            return dialect["missing"]
        text = f"{abs(value):{',' * dialect['grouped']}.6f}".rstrip("0").ljust(1, "0")
        text = (text + "0" * text.endswith(".")).translate(
            str.maketrans(".,", ".," if dialect["decimal"] == "." else ",.")
        )
        return (dialect["minus"] if value < 0 else "{}").format(dialect["unit"].format(text))

    body = [[f"row {n}", *map(spell, row)] for n, row in enumerate(table.to_numpy())]
    rows = [["Monthly figures"], []] * dialect["title"] + [["name", *table.columns]]
    rows += [["", *["(kg)"] * table.shape[1]]] * dialect["units"] + body[:2] + [[]] * dialect["blank"] + body[2:]
    rows += [["Total", *map(spell, table.sum())]] * dialect["totals"]
    if dialect["kind"] == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
        return path
    quoting = csv.QUOTE_ALL if dialect["quoted"] else csv.QUOTE_MINIMAL
    writer = csv.writer(
        text := io.StringIO(), delimiter=dialect["delimiter"], lineterminator=dialect["ending"], quoting=quoting
    )
    writer.writerows(row + [""] * (dialect["trailing"] and bool(row)) for row in rows)
    content = text.getvalue().encode(dialect["encoding"])
    path.write_bytes(gzip.compress(content) if dialect["kind"] == "gzip" else content)
    return path


@settings(max_examples=120)
@given(
    st.integers(0, 10**6), st.fixed_dictionaries({name: st.sampled_from(choices) for name, choices in DIALECTS.items()})
)
def test_random_tables_in_random_dialects(tmp_path_factory, seed, dialect):
    rng = np.random.default_rng(seed)
    table = (factor_table(rng.integers(8, 30), rng.integers(2, 7), seed=seed) * 10.0 ** rng.integers(0, 6)).round(2)
    table.iloc[rng.integers(len(table)), 0] = np.nan
    path = write(table, tmp_path_factory.getbasetemp() / "dialect", dialect)
    pd.testing.assert_frame_equal(numbers(read(path)), table)


@pytest.mark.parametrize("name", ["usarrests", "heptathlon", "decathlon", "body_shape", "gasoline"])
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_reference_tables_saved_again_in_each_form(name, kind, reference, tmp_path):
    table = pd.read_csv(reference / f"{name}.csv").select_dtypes("number").astype(float).iloc[:, :40]
    for feature, choices in DIALECTS.items():
        for choice in choices[1:]:
            path = write(table, tmp_path / "again", PLAIN | {"kind": kind, feature: choice})
            pd.testing.assert_frame_equal(numbers(read(path)), table, obj=f"{feature} {choice!r}")


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.sampled_from(["csv", "gzip", "xlsx", "parquet", "feather", "jsonl"]))
def test_random_damage_gives_a_result_or_a_message(tmp_path_factory, seed, kind):
    rng, table, path = (
        np.random.default_rng(seed),
        factor_table(6, 3).round(2),
        tmp_path_factory.getbasetemp() / "damaged",
    )
    writers = {
        "parquet": table.to_parquet,
        "feather": table.to_feather,
        "jsonl": lambda path: table.to_json(path, orient="records", lines=True),
    }
    writers.get(kind, lambda path: write(table, path, PLAIN | {"kind": kind}))(path)
    content = bytearray(path.read_bytes())
    for _ in range(rng.integers(1, 5)):
        at = rng.integers(len(content) + 1)
        junk = [b"", b'"', b",", b"\n", b"#", b" ", b";", rng.bytes(2)][rng.integers(8)]
        content[at : at + rng.choice([0, 1, 2, 20, 10_000])] = junk
    path.write_bytes(content)
    with suppress(InputError):
        checked = read(path)
        assert checked.rows >= 2
        assert np.isfinite(checked.stats.digest.variance).all()
