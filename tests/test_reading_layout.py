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


@pytest.mark.parametrize(("name", "summed", "at"), [("East Total", slice(8, 16), 16), ("All stores", slice(24), 0)])
def test_a_total_above_the_foot_is_refused(name, summed, at, save):
    table = stores()
    with pytest.raises(InputError, match=f"line {at + 2}, column 'store': '{name}' looks like a total"):
        read(save(with_row(table, name, table[summed].sum(), at)))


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
