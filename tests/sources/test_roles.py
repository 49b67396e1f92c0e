"""Values decide what a column is, at any size, and a name only breaks a tie."""

import numpy as np
import pandas as pd
import pytest

import eigenline
from eigenline.errors import InputError
from tests.support import factor_table, numbers, read

FEATURES = ["x0", "x1", "x2", "x3"]


def table(rows=60, **more):
    return factor_table(rows, 4).round(2).assign(**more)


def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize(
    "name",
    ["lines_of_code", "votes_no", "Reynolds number", "days", "sales_to_date", "position", "bid", "updates", "invoice"],
)
@pytest.mark.parametrize("span", [(100, 9000), (20_000, 39_000)])
def test_a_measurement_is_not_dropped_for_its_name(name, span, save):
    frame = table(**{name: rng().choice(np.arange(*span), 60, replace=False)})
    assert read(save(frame[[name, *FEATURES]])).columns.features == [name, *FEATURES]


@pytest.mark.parametrize("offset", [45_000, 1e9, 1.7e12])
def test_nor_for_its_size_or_for_being_swept_in_steps(offset, save):
    frame = table(300).assign(x0=lambda frame: (8 * frame.x0).round()) + offset
    frame["Reynolds number"] = 1000 * (1 + np.arange(300) % 12)
    assert read(save(frame)).columns.features == list(frame)


@pytest.mark.parametrize("name", ["school", "rank", "code", "paid"])
def test_nor_is_a_small_count(name, save):
    assert name in read(save(table(300, **{name: rng().integers(1, 16, 300)}))).columns.features


@pytest.mark.parametrize(("rows", "kind"), [(20, "csv"), (60, "csv"), (5000, "csv"), (50_000, "parquet")])
def test_a_shuffled_serial_number_names_the_rows(rows, kind, save):
    frame = table(rows, entry=rng().permutation(rows) + 501, price=rng().choice(9 * rows, rows, replace=False))
    columns = read(save(frame, f"table.{kind}")).columns
    assert (columns.features, columns.side) == ([*FEATURES, "price"], {"id": "entry"})


def test_several_files_are_judged_as_one(save):
    frame = table(120, entry=rng().permutation(120) + 501, answer=["yes", "no"] * 59 + ["maybe"] * 2)
    columns = read(*(save(frame[at : at + 30], f"{at}.csv") for at in range(0, 120, 30))).columns
    assert (columns.features, columns.excluded["answer"]) == (FEATURES, "text")


@pytest.mark.parametrize("rows", [60, 3000])
@pytest.mark.parametrize("method", ["min", "max", "average", "dense", "first"])
@pytest.mark.parametrize("name", ["rank", "standing"])
def test_the_rank_of_another_column_is_no_feature(name, method, rows, save):
    frame = (3 * factor_table(rows, 4)).round(3 if rows > 60 else 1)
    assert read(save(frame.assign(**{name: frame.x0.rank(method=method)}))).columns.features == FEATURES


def test_rankings_by_several_judges_are_measurements_and_ranks_of_columns_are_not(save):
    judges = {f"judge {n}": np.random.default_rng(n).permutation(60) + 1 for n in range(3)}
    frame = table(**judges).join(table().rank(method="first").add_prefix("by "))
    assert read(save(frame)).columns.features == [*FEATURES, *judges]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Date", 46023 + np.arange(60)),
        ("order_date", 46023 + rng().integers(0, 300, 60)),
        ("when", 46023 + np.arange(60) / 24),
        ("when", 46023 + 7 * rng().permutation(60)),
        ("when", 20260101 + np.arange(60) % 28),
        ("t", 1_767_225_600_000 + 60_000 * np.arange(60)),
        ("created_at", 1_767_225_600 + rng().integers(0, 10**7, 60)),
        ("townid", np.arange(60) // 3 * 7),
        ("fcode", 410_000 + np.arange(60) // 3 * 17),
        ("subject", np.arange(60) % 12),
    ],
)
def test_dates_and_labels_that_are_numbers(name, values, save):
    assert read(save(table(**{name: values}))).columns.features == FEATURES


@pytest.mark.parametrize("form", ["parquet", "feather", "frame"])
def test_a_saved_index_names_the_rows(form, tmp_path):
    frame = table().set_axis(pd.Index(rng().choice(9000, 60, replace=False), name="machine"))
    if form != "frame":
        getattr(frame, f"to_{form}")(tmp_path / "table")
    summary = eigenline.analyze(frame if form == "frame" else tmp_path / "table").summary
    assert summary["excluded"] == {"machine": "a saved index, which names the rows"}


@pytest.mark.parametrize(
    "cells",
    [
        ["Yes", "No"] * 28 + ["No internet service"] * 4,
        ["yes", "no"] * 1000 + ["maybe"],
        ["NO"] * 60,
        ["0", "1", "2", "3+"] * 15,
        ["<5", ">5"] * 30,
        ["3G", "4G", "5G"] * 20,
        ["100m", "200m", "400m", "Mile"] * 15,
    ],
    ids=lambda cells: cells[-1],
)
def test_words_among_cells_that_could_be_numbers_make_text(cells, save):
    checked = read(save(table(len(cells), answer=cells)))
    assert (checked.columns.features, checked.columns.excluded["answer"]) == (FEATURES, "text")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["Yes", "no", "NO"], [1, 0, 0]),
        (["0:12:34", "1:00:01", "0:00:59"], [754, 3601, 59]),
        (["59:10", "1:02:03", "31:05"], [3550, 3723, 1865]),
        (["2:05:10", "2:31:00", "3:00:01"], [7510, 9060, 10_801]),
        (["1:23.5", "1:24.25", "1:25.0"], [83.5, 84.25, 85]),
        (["0 days 10:00:00", "1 days 00:00:01", "2 days 00:00:00"], [36_000, 86_401, 172_800]),
        (["10.2 kg", "9 kg", "11.5kg"], [10.2, 9, 11.5]),
        (["20.5 °C", "-3 ℃", "7°C"], [20.5, -3, 7]),
        (["1 year", "2 years", "10 years"], [1, 2, 10]),
        (["1,200.5 km/h", "80 km/h", "3 km/h"], [1200.5, 80, 3]),
        (["<8.6", "9.5", "12"], [8.6, 9.5, 12]),
        (["≥ 100", "9.5", "12"], [100, 9.5, 12]),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_amounts_as_people_write_them(cells, values, save):
    checked = read(save(table(9, amount=cells * 3)), time="x0")
    assert sorted(numbers(checked)["amount"]) == sorted(values * 3)
    assert any("3 cells with a limit in amount" in note for note in checked.notes) == (cells[0][0] in "<≥")


def test_a_typed_duration_is_seconds_and_a_time_of_day_is_no_feature(save):
    frame = table(lap=pd.to_timedelta(np.arange(60) ** 2, "s"), at=[f"00:{n:02}:00" for n in range(60)])
    checked = read(save(frame.assign(start=[f"{8 + n % 9}:15" for n in range(60)]), "table.parquet"))
    assert (checked.columns.features, numbers(checked)["lap"].max()) == ([*FEATURES, "lap"], 59**2)


def test_a_unit_must_be_the_same_in_every_cell_and_file(save):
    kilograms = table(mass=[f"{n}.5 kg" for n in range(60)])
    with pytest.raises(InputError, match=r"line 9, column 'mass': '7\.5 lb'"):
        read(save(kilograms.replace("7.5 kg", "7.5 lb")))
    with pytest.raises(InputError, match="column 'mass' is in lb, and the first file's is in kg"):
        read(save(kilograms), save(kilograms.replace("kg", "lb", regex=True), "2.csv"))


@pytest.mark.parametrize("form", ["corr", "cov", "triangle", "nameless", "wide"])
def test_a_matrix_of_correlations_is_refused_as_that(form, save):
    frame = factor_table(300, 700 if form == "wide" else 4)
    matrix = (frame.cov() if form == "cov" else frame.corr()).round(3)
    matrix = matrix.where(np.tri(4, dtype=bool)) if form == "triangle" else matrix
    with pytest.raises(InputError, match="is a correlation or covariance matrix"):
        read(save(matrix.to_csv(index=form != "nameless")))
