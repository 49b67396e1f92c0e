"""Formats beyond CSV, rows that only look like something else, and files whose size must not matter."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import eigenline
from eigenline.errors import InputError
from eigenline.sources.files import delimited, text
from eigenline.sources.messy.dates import through_the_clock_change
from tests.support import factor_table, numbers, read


def table(rows=60, **more):
    return (factor_table(rows, 3) + 10).round(2).assign(**more)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(delimited, "START_BYTES", 20_000)
    monkeypatch.setattr(text, "START_BYTES", 20_000)
    monkeypatch.setattr(text, "_FOOT", 1001)


@pytest.mark.parametrize("writer", ["write_dta", "write_sav", "write_xport", "pandas"])
def test_stata_spss_and_sas(writer, tmp_path):
    frame, path = table(), tmp_path / "survey"
    frame.to_stata(path, write_index=False) if writer == "pandas" else getattr(pyreadstat, writer)(frame, path)
    np.testing.assert_allclose(numbers(read(path, time="x0")), frame.sort_values("x0", kind="stable")[["x1", "x2"]])
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match=r"cannot be read as a .* file"):
        read(path)


def test_value_labels_and_declared_missing_values(tmp_path):
    answers = {f"q{n}": np.random.default_rng(n).integers(1, 5, 60) for n in range(3)}
    labels = {name: {1: "low", 2: "middle", 3: "high", 4: "refused"} for name in answers}
    pyreadstat.write_sav(
        table(region=np.arange(60) % 3, **answers),
        tmp_path / "survey.sav",
        variable_value_labels=labels | {"region": {0: "north", 1: "south", 2: "west"}},
        missing_ranges={name: [4] for name in answers},
    )
    checked = read(tmp_path / "survey.sav")
    assert checked.filled == {name: (values == 4).sum() for name, values in answers.items()}
    assert checked.columns.excluded == {"region": "text"}


def test_partitions_are_columns_and_a_table_with_a_log_is_refused(tmp_path, save):
    frame = table(region=["north", "south east"] * 30, year=[2025] * 30 + [2026] * 30)
    frame.to_parquet(tmp_path / "hive", partition_cols=["year", "region"], index=False)
    save("{}", "hive/_committed_1")
    checked = read(tmp_path / "hive", label="region")
    assert (checked.rows, checked.columns.features) == (60, ["x0", "x1", "x2"])
    assert set(checked.stats.sample.beside("label")) == {"north", "south east"}
    save("{}", "hive/_delta_log/0.json")
    with pytest.raises(InputError, match="is a Delta Lake table"):
        read(tmp_path / "hive")


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
def test_a_row_without_its_id(kind, tmp_path):
    frame, path = table(id=pd.array([None, *range(1000, 1059)], "Int64")), tmp_path / "table"
    frame.loc[0, "x0"] = 500  # so that it is ranked first, and flagged
    frame.to_parquet(path) if kind == "parquet" else frame.to_json(path, orient="records", lines=True)
    result = eigenline.analyze(path)
    result.save(tmp_path / "result")
    assert (len(result.scores), result.scores["id"].isna().sum()) == (60, 1)
    assert "NaN" not in (tmp_path / "result" / "summary.json").read_text()


def sheet_of(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book.active


def test_merged_cells_are_filled_down_and_hidden_rows_noted(tmp_path):
    rows = [
        [region, *values]
        for region, values in zip(["N", None, None, "S", None, None], table(6).values.tolist(), strict=True)
    ]
    sheet = sheet_of([["Sales"], ["region", "a", "b", "c"], *rows])
    for cells in ("A1:D1", "A3:A5", "A6:A8"):
        sheet.merge_cells(cells)
    sheet.row_dimensions[4].hidden = True
    sheet.parent.save(tmp_path / "book.xlsx")
    checked = read(tmp_path / "book.xlsx", label="region")
    assert sorted(checked.stats.sample.beside("label")) == list("NNNSSS")
    assert checked.notes == ["1 hidden row read like the others."]


@pytest.mark.parametrize("stored", ["", "0", "1.5"])
def test_formulas_need_their_results(stored, tmp_path):
    sheet = sheet_of([["a", "b", "c", "ratio"], *([*row, "=A2/B2"] for row in table(6).values.tolist())])
    sheet.parent.save(tmp_path / "first.xlsx")
    with zipfile.ZipFile(tmp_path / "first.xlsx") as first, zipfile.ZipFile(tmp_path / "book.xlsx", "w") as book:
        for name in first.namelist():
            xml = first.read(name).decode()
            book.writestr(name, re.sub("<v ?/>|<v></v>", f"<v>{stored}</v>", xml))
    if stored == "1.5":
        assert read(tmp_path / "book.xlsx").columns.constants == {"ratio": 1.5}
    else:
        with pytest.raises(InputError, match=r"6 formulas with no stored result, first in cell D2.*recalculate"):
            read(tmp_path / "book.xlsx")


@pytest.mark.parametrize("at", [0, 9, 59])
def test_an_id_that_starts_with_a_hash_is_a_row(at, save):
    frame = table(order=[f"#{5000 + n}" if n == at else 5000 + n for n in range(60)])
    checked = read(save(frame[["order", "x0", "x1", "x2"]]))
    assert (checked.rows, checked.columns.side) == (60, {"id": "order"})


@pytest.mark.parametrize("row", ["ERR,ERR,OFF", "ERR,FAIL,OFF", "warming,up,wait"])
def test_a_row_of_status_words_is_no_row_of_units(row, save):
    with pytest.raises(InputError, match="line 2, column 'a'"):
        read(save(f"a,b,c\n{row}\n{table().to_csv(index=False, header=False)}"))


@pytest.mark.parametrize("mark", [",", ";", "\t"])
@pytest.mark.parametrize("title", ["", "A survey of tea\n\n"])
@pytest.mark.parametrize("index", [False, True])
def test_a_table_of_words(mark, title, index, save):
    cells = ["tea bag", "#loose", "not at all: never", "one or the other of them"]
    frame = pd.DataFrame(np.random.default_rng(0).choice(cells, (200, 2)), columns=["how made", "how bought"])
    checked = read(save(title + frame.to_csv(index=index, sep=mark)))
    assert (checked.rows, [each.name for each in checked.columns.categories]) == (200, list(frame))


@pytest.mark.parametrize("rows", [50, 5000])
@pytest.mark.parametrize(
    ("head", "foot"),
    [
        ({}, {"Min": "min", "Max": "max"}),
        ({}, {"Median": "median", "SD": "std", "n": "count"}),
        ({"Nation": "sum"}, {}),
        ({}, {"Ø": "mean"}),
    ],
)
def test_summary_rows_at_any_size(head, foot, rows, save, small_blocks):
    frame = 10 * table(rows).sort_values("x0").rename("site {}".format)
    first, last = (pd.DataFrame({name: frame.apply(how) for name, how in end.items()}).T for end in (head, foot))
    assert read(save(pd.concat([first, frame, last]).round(3).to_csv())).rows == rows


def test_a_subtotal_far_down(save, small_blocks):
    frame = table(5000)
    frame.iloc[4000] = frame[3990:4000].sum()
    with pytest.raises(InputError, match=r"line 4002.*sums the rows beside it"):
        read(save(frame))


def test_what_only_the_end_of_a_file_shows(save, small_blocks):
    rows = "".join(f"r{row};{row % 97};{row % 13}\n" for row in range(15_000))
    checked = read(save(f"n;a;b\n{rows}서울특별시 종로구 세종대로;100,5;1\n".encode("cp949")))
    assert (numbers(checked)["a"].max(), checked.table.read_options["encoding"]) == (100.5, "cp949")


def test_a_long_preamble_and_a_decimal_comma_far_to_the_right(save):
    frame = (
        pd.DataFrame(np.random.default_rng(0).integers(0, 9, (12, 250))).add_prefix("x").assign(last=[1.5, 2.25] * 6)
    )
    checked = read(save("# a remark\n" * 1200 + frame.to_csv(index=False, sep=";", decimal=",")))
    assert (checked.rows, numbers(checked)["last"].max()) == (12, 2.25)


@pytest.mark.parametrize("columns", [100, 101])
def test_a_huge_value_is_refused_at_any_width(columns, save):
    frame = factor_table(20, columns)
    frame.iloc[3:5, -1] = 1e60, -1e60
    with pytest.raises(InputError, match=f"line 5, column 'x{columns - 1}'"):
        read(save(frame))


@pytest.mark.parametrize(
    ("zone", "day"),
    [("Europe/Berlin", "2026-10-25"), ("America/New_York", "2026-11-01"), ("Australia/Sydney", "2026-04-05")],
)
def test_the_hour_that_autumn_repeats_keeps_its_order(zone, day, save):
    times = pd.date_range(day, periods=36, freq="10min", tz=zone).tz_localize(None)
    frame = table(36, t=times)
    sample = read(save(frame), time="t").stats.sample
    np.testing.assert_array_equal(sample.values, frame[["x0", "x1", "x2"]])
    written, seconds = np.array([time.timestamp() for time in times]), sample.beside("time")
    assert (np.diff(seconds) > 0).all()
    assert (seconds != written).sum() == 6
    for cut in range(1, 36):  # wherever a block ends
        first = through_the_clock_change(written[:cut], -np.inf)
        assert (np.diff([*first, *through_the_clock_change(written[cut:], first[-1])]) > 0).all()
    np.testing.assert_array_equal(through_the_clock_change(written + 86_400 * 90, -np.inf), written + 86_400 * 90)
