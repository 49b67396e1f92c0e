"""Scores in a real PostgreSQL and in SQLite."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pandas as pd
import pyarrow as pa
import pytest

import eigenline
from eigenline.errors import SetupError
from eigenline.sinks.sql import check_writable, replace_rows
from eigenline.sources.sql.database import Database
from eigenline.sources.sql.reading import take_snapshot
from tests.support import factor_table


@pytest.fixture(params=["postgres", "sqlite"])
def database(request, tmp_path):
    is_file = request.param == "sqlite"
    return Database(f"sqlite:///{tmp_path}/scores.db" if is_file else request.getfixturevalue("postgres").url)


def held(database, table="eigenline_scores"):
    return pa.concat_tables(take_snapshot(database, table).batches())


def rows(database, table="eigenline_scores"):
    return sorted((tuple(row.values()) for row in held(database, table).to_pylist()), key=str)


def write(database, dataset, night, table="", /, **columns):
    return replace_rows(database, table, dataset, night, [pa.table(columns)])


@pytest.mark.parametrize("nights", [(1, 2), (date(2026, 1, 1), date(2026, 1, 2)), (None, "2026-01-02")])
def test_a_night_replaces_its_own_rows_and_no_others(database, nights):
    write(database, "plant", nights[0], id=[1, 2], PC1=[0.1, 0.2])
    write(database, "plant", nights[1], id=[1], PC1=[0.3])
    write(database, "o'ther", nights[0], id=[1], PC1=[0.4])
    write(database, "plant", nights[0], id=[1], PC1=[0.5])
    assert sorted(held(database)["PC1"].to_pylist()) == [0.3, 0.4, 0.5]
    replace_rows(database, "", "plant", nights[1], [])
    assert sorted(held(database)["PC1"].to_pylist()) == [0.4, 0.5]


def test_columns_that_change_lose_nothing(database):
    write(database, "plant", 1, id=[7], PC1=[0.1], PC2=[0.2])
    write(database, "plant", 2, id=["007"], PC1=[0.3], PC2=[0.4], PC3=[0.5])
    write(database, "plant", 3, ID=[8], PC1=[0.6])
    assert rows(database) == [
        ("plant", 1, "7", 0.1, 0.2, None),
        ("plant", 2, "007", 0.3, 0.4, 0.5),
        ("plant", 3, "8", 0.6, None, None),
    ]


def test_any_name_stays_a_name(database):
    names = ['a"; drop table x; --', "Night", "dataset", "온" * 30 + "1", "온" * 30 + "2", "%s $1 ?"]
    for table in ['My "scores"'] * 2 + ["s" * 70] * 2:
        written = write(database, "plant", 1, table, **{name: [at] for at, name in enumerate(names)})
        assert rows(database, written) == [("plant", 1, 0, 1, 2, 3, 4, 5)]
    assert held(database, written).column_names[2:5] == [names[0], "Night (input)", "dataset (input)"]


def test_a_failure_midway_leaves_the_night_as_it_was(database):
    def failing():
        yield pa.table({"PC1": [0.2], "PC2": [0.3]})
        raise KeyboardInterrupt

    write(database, "plant", 1, PC1=[0.1])
    with pytest.raises(KeyboardInterrupt):
        replace_rows(database, "", "plant", 1, failing())
    assert rows(database) == [("plant", 1, 0.1)]


def test_a_table_of_somebody_else_is_left_alone(database):
    with database.transaction(writing=True) as connection:
        connection.execute("CREATE TABLE eigenline_scores AS SELECT 'plant' AS dataset, 1 AS night")
    for attempt in (lambda: check_writable(database, ""), lambda: write(database, "plant", 1, PC1=[0.1])):
        with pytest.raises(SetupError, match=r"did not create.*to_table="):
            attempt()
    assert rows(database) == [("plant", 1)]


def test_data_sets_may_write_at_the_same_time(database):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: write(database, f"set {n}", 1, **{f"PC{n}": [0.5]}), range(4)))
    assert held(database).shape == (4, 6)


def test_the_same_input_again_replaces_its_rows(database, save):
    frame = factor_table().assign(time=pd.date_range("2026-01-01 00:00:10", periods=200, freq="500ms"))
    result = eigenline.analyze(save(frame), time="time", to=database.url, k=3)
    eigenline.analyze(path := save(frame[:150]), time="time", to=database.url, k=2)
    result.apply(other := save(frame[:20], "other.csv"), to=database.url)
    result.apply(save(frame[:20], "elsewhere.csv"))
    table = held(database).to_pandas()
    assert table["dataset"].value_counts().to_dict() == {str(path): 150, str(other): 20}
    assert table["PC3"].notna().sum() == 20
    times = pd.to_datetime(table["time"], utc=True, format="ISO8601").dt.tz_localize(None)
    assert sorted(set(times)) == list(frame["time"][:150])
