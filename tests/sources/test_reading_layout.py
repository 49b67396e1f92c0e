"""Headers made of numbers, and rows that sum other rows, are told from data."""

import numpy as np
import pandas as pd
import pytest

from eigenline.errors import InputError
from tests.support import numbers, read


def stores(columns=("revenue", "orders", "margin", "rating"), seed=0):
    values = np.random.default_rng(seed).uniform(20, 900, (24, len(columns))).round(2)
    return pd.DataFrame(values, pd.Index([f"Store {n}" for n in range(24)], name="store"), list(columns))


def with_row(table, name, values, at=None):
    at = len(table) if at is None else at
    return pd.concat([table[:at], pd.DataFrame([values], [name], table.columns), table[at:]]).to_csv(
        index_label="store"
    )


@pytest.mark.parametrize("name", ["Total 2026", "All stores", "Gesamtergebnis", "Acme", ""])
def test_a_foot_that_sums_amounts_and_averages_rates_is_left_out_whatever_its_name(name, save):
    table = stores()
    checked = read(save(with_row(table, name, [*table.sum()[:2].round(2), *table.mean()[2:].round(2)])))
    assert (checked.rows, checked.notes) == (24, ["Line 26 left out as a totals row."])


def test_statistics_under_a_mean_are_left_out(save):
    table = stores()
    foot = pd.DataFrame([table.mean(), table.std(), table.sem()], ["Mean", "Standard deviation", "SEM"])
    assert read(save(pd.concat([table, foot.round(2)]).to_csv())).rows == 24


@pytest.mark.parametrize("name", ["SE", "N", "SD"])
@pytest.mark.parametrize("summary", ["sum", "mean"])
def test_a_region_named_like_a_statistic_stays_above_the_foot(name, summary, save):
    table = (stores() + 20_000).rename({"Store 23": name})
    assert read(save(with_row(table, summary.title(), table.agg(summary).round(2)))).rows == 24


def test_statistics_above_a_mean_are_left_out(save):
    table = stores() + 20_000
    foot = pd.DataFrame([table.min(), table.max(), table.mean()], ["Min", "Max", "Mean"])
    assert read(save(pd.concat([table, foot.round(2)]).to_csv())).rows == 24


@pytest.mark.parametrize(
    ("name", "said"),
    [("East Total", "looks like a total"), ("East", "is in a row that sums"), ("", "is in a row that")],
)
def test_a_subtotal_is_refused_whatever_its_name(name, said, save):
    table = stores()
    with pytest.raises(InputError, match=f"line 18, column 'store': '{name}' {said}"):
        read(save(with_row(table, name, table[8:16].sum().round(2), 16)))


def test_a_grand_total_under_subtotals_names_them_as_the_cause(save):
    table = stores()
    sums = pd.DataFrame([table[:12].sum(), table[12:].sum(), table.sum()], ["East", "West", "Total"])
    with pytest.raises(InputError, match="those hold subtotals"):
        read(save(pd.concat([table[:12], sums[:1], table[12:], sums[1:]]).to_csv()))


@pytest.mark.parametrize(
    ("head", "foot"),
    [
        ({"United States": "sum"}, {}),
        ({"Max marks": lambda column: 1000}, {}),
        ({}, {"Ø": "mean"}),
        ({}, {"": "mean"}),
        ({}, {"Median": "median"}),
        ({}, {"Number of records:": "count"}),
        ({}, {"Class average": "mean", "Highest": "max", "Lowest": "min", "Std dev": "std"}),
    ],
)
def test_rows_at_either_end_that_follow_from_the_others_are_left_out(head, foot, save):
    table = stores()
    first, last = (pd.DataFrame({name: table.apply(how) for name, how in end.items()}).T for end in (head, foot))
    checked = read(save(pd.concat([first, table, last]).round(2).to_csv()))
    np.testing.assert_array_equal(numbers(checked), table)
    assert len(checked.notes) == len(head | foot)


@pytest.mark.parametrize("kind", ["sizes", "marks", "answers"])
def test_no_row_of_an_ordinary_table_is_taken_for_a_summary(kind, save):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        level, own = rng.normal(size=(rng.integers(6, 40), 1)), 0.2 * rng.normal(size=(40, rng.integers(2, 30)))
        values = level + own[: len(level)]
        values = {"sizes": 100 * np.exp(1.5 * values), "marks": 60 + 15 * values, "answers": (3 + values).clip(1, 5)}
        table = pd.DataFrame(values[kind].round()).add_prefix("x").sort_values("x0", ascending=bool(seed % 2))
        assert read(save(table.rename("row {}".format).to_csv())).rows == len(table)


@pytest.mark.parametrize(
    ("top", "names"),
    [
        (",Maths,Maths,Art,Art\n,mean,max,mean,max\nstore,,,,", ["Maths mean", "Maths max", "Art mean", "Art max"]),
        (",East,,West,\nstore,in,out,in,out", ["East in", "East out", "West in", "West out"]),
        ("store,2023,2023,2024,2024\nstore,in,out,in,out", ["2023 in", "2023 out", "2024 in", "2024 out"]),
        ("store,a,b,c,d\n,2023,2023,2022,2024", ["a", "b", "c", "d"]),
        ("store,a,b,c,d\nWho?,How many?,How much?,How often?,How long?", ["a", "b", "c", "d"]),
    ],
)
def test_a_header_of_several_rows(top, names, save):
    checked = read(save(f"{top}\n{stores().to_csv(header=False)}"))
    pd.testing.assert_frame_equal(numbers(checked), stores(names).reset_index(drop=True))
    assert checked.columns.side["id"] == "store"


@pytest.mark.parametrize(
    ("name", "fate"),
    [
        *((name, "left out") for name in ("Unnamed: 0", "Roll No", "Personalnummer", "학번", "Patient", "Zip Code")),
        *((name, "doubted") for name in ("Year", "Reynolds number", "Seed no.", "Employee")),
        *((name, "used") for name in ("patients", "odometer", "post", "Phone")),
    ],
)
def test_whole_numbers_that_may_measure_nothing(name, fate, save):
    start = 20_260_000 if fate == "left out" else 1500
    checked = read(save(stores().assign(**{name: np.arange(24) ** 2 + start}).to_csv()))
    assert name in (checked.columns.excluded if fate == "left out" else checked.columns.features)
    assert any(name in note for note in checked.notes) == (fate == "doubted")


def test_quantities_times_a_price_do_not_add_up_to_subtotals(save):
    for seed in range(20):
        units = np.random.default_rng(seed).geometric(0.4, 200)
        assert (
            read(save(pd.DataFrame({"n": units, "net": units * 24.95, "gross": units * 29.6905}).round(2))).rows == 200
        )


def test_a_person_called_max_stays(save):
    ratings = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (24, 4)), stores().index, list("abcd"))
    for table, values in ((ratings, ratings.max()), (stores(), stores().median())):
        assert read(save(with_row(table, "Max", values))).rows == 25


@pytest.mark.parametrize(
    ("top", "header"),
    [("store,a,a,b,c\nfirst,1.5,ND,2.5,3", "auto"), ("By,Kim,On,Monday,Site\nstore,a,a,b,c\nfirst,1,2,3,4", "2")],
)
def test_repeated_names_are_not_joined_to_a_row_of_data_or_a_remark(top, header, save):
    path = save(f"{top}\n{stores().to_csv(header=False)}")
    checked = read(path, header=header, duplicate_names="number", missing=["ND"])
    assert (checked.rows, checked.columns.features) == (25, ["a", "a (2)", "b", "c"])


def test_a_mark_for_being_a_student_is_a_measurement(save):
    assert "student" in read(save(stores().assign(student=np.arange(24) % 2).to_csv())).columns.features


def test_ordinary_rows_with_such_names_stay(save):
    for seed in range(40):
        table = stores(seed=seed) / (1 if seed % 2 else 500) + 1000 * (seed % 2 == 0)
        table.index = [f"{('Total', 'All', 'Average')[n % 3]} Foods {n}" for n in range(24)]
        assert read(save(table.to_csv())).rows == 24


@pytest.mark.parametrize(
    "header", [(0, 15, 30, 60), (0.1, 1.5, 10.5, 100.5), (2025, 2023, 2024, 2022), np.linspace(93.1, 800.3, 12)]
)
def test_a_header_of_numbers(header, save):
    names = [f"{number:g}" for number in header]
    assert numbers(read(save(stores(names).to_csv()))).columns.tolist() == names


def test_numbers_in_no_order_beside_a_title_are_ambiguous(save):
    with pytest.raises(InputError, match="could be column names or data"):
        read(save(stores(["73.05", "147.07", "91.05"]).to_csv()))


@pytest.mark.parametrize("named", [False, True])
def test_a_first_row_of_data_is_no_header(named, save):
    for seed in range(60):
        assert read(save(stores(seed=seed).to_csv(header=False, index=named))).rows == 24
