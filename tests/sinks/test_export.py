"""An exported model gives the scores of `apply`, or none."""

import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pytest

from eigenline import analyze, load
from tests.support import drop, factor_table

LEVELS = ["it's", 'a "b"', "back\\", "\\'; --", "서울 É", "two\nlines", "%s :x ?", "Na", "l" * 300]
NAMES = ['o"; DROP TABLE input; --', "it's \\", "온도\n(℃)", " padded ", "n" * 80]


def awkward_table(rows=300, seed=0):
    rng, latent = np.random.default_rng(seed), factor_table(rows, 8, 2, seed)
    latent = (latent - latent.mean()) / latent.std()
    numbers = [np.exp(latent.x0), latent.x1, (latent.x2 * 3).round().astype(int), latent.x3.clip(0), latent.x4 + 9]
    table = pd.DataFrame(dict(zip(NAMES, numbers, strict=True)))
    table["*/ kind'"] = pd.qcut(latent.x5, len(LEVELS), labels=LEVELS).astype(str)
    table.loc[:1, "*/ kind'"] = ["rare", "rarer"]
    table["view"] = pd.qcut(latent.x6, 3, labels=["Strongly disagree", "Neutral", "AGREE."]).astype(str)
    table["member"], table["paid"] = latent.x7 > 0, rng.choice(["Yes", "No"], rows)
    return table.assign(floor=rng.integers(1, 4, rows), select=[f"r{row}" for row in range(rows)])


AWKWARD = {"id": "select", "categories": "all", "category": "floor", "k": 3}


@pytest.fixture(params=["sqlite", "postgresql"])
def query(request, tmp_path):
    """A function that exports a result, and returns what its SQL makes of a frame, sorted as that frame is."""
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None

    def query(result, frame):
        result.export(tmp_path / "scores.sql")
        sql = (tmp_path / "scores.sql").read_text(encoding="utf-8")
        if server:
            server.put("input", frame)
            return server.frame(sql)
        with closing(sqlite3.connect(":memory:")) as connection:
            frame.to_sql("input", connection, index=False)
            return pd.read_sql(f"SELECT * FROM ({sql})", connection)

    return query


def assert_scores(found, result, frame, null=()):
    names = result._model[0].output.names
    wanted = result.apply(frame).scores[names].to_numpy(copy=True)
    wanted[list(null)] = np.nan
    np.testing.assert_allclose(found[names].astype(float), wanted, rtol=0, atol=1e-9)


@cache
def fitted_with(transform):
    table = awkward_table()
    if transform == "counts":
        table[NAMES] = table[NAMES].abs().round()
    return analyze(table, transform=[f"{' '.join(name.split())}={transform}" for name in NAMES], **AWKWARD)


@pytest.mark.parametrize("transform", ["none", "log", "rank", "power", "snv", "counts", "circle"])
def test_sql_gives_the_scores_of_new_rows_with_awkward_names_and_levels(query, transform):
    result, later = fitted_with(transform), awkward_table(60, seed=1)
    later.loc[5, NAMES] = [-3, 40, 50, -7, 0]  # beyond all that was fitted
    later.loc[6, NAMES] = 0
    found = query(result, later)
    assert found["select"].tolist() == later["select"].tolist()
    assert_scores(found, result, later)


def test_sql_spells_names_as_the_fitted_file_did(query, save):
    table = awkward_table(80).rename(columns=str.lstrip)  # in a text file, spaces after a comma are no part of a name
    result = analyze(save(table), **AWKWARD)
    assert_scores(query(result, table), result, table)


def test_sql_gives_null_where_it_cannot_give_the_score(query):
    fitted, later = awkward_table(), awkward_table(12, seed=1)
    fitted.loc[10:14, NAMES[4]] = -999
    result = analyze(fitted, missing="77.7", **AWKWARD)
    cells = [(NAMES[0], np.nan), (NAMES[4], -999), (NAMES[1], 77.7), ("view", "Agre"), ("paid", None)]
    cells += [("*/ kind'", level) for level in (None, "never seen", "NA", "ＩＴ'S", "\tIT'S \n")]
    for row, (name, value) in enumerate(cells):
        later.loc[row, name] = value
    assert_scores(query(result, later), result, later, null=range(len(cells) - 1))
    assert "NULL" in " ".join(result.export("memory://notes.sql"))


def test_sqlite_takes_neither_text_for_zero_nor_a_missing_column_for_text(tmp_path):
    result = analyze(factor_table(50, 2), k=1)
    result.export(tmp_path / "scores.sql")
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE input (x0 TEXT, x1)")
        connection.executemany("INSERT INTO input VALUES (?, ?)", [("", 1), ("1,5", 1), (1, "n/a"), ("1.5", "2")])
        *unscored, (score,) = connection.execute(sql := (tmp_path / "scores.sql").read_text()).fetchall()
        assert unscored == [(None,)] * 3
        assert score == pytest.approx(result.apply({"x0": 1.5, "x1": 2}).scores.PC1[0])
        connection.execute("ALTER TABLE input DROP COLUMN x1")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            connection.execute(sql)


def test_sql_takes_a_wide_table_and_a_large_offset(query):
    table = factor_table(12, 1100, 2).astype(np.float32).assign(x0=lambda own: own.x0.astype(float) + 1e9)
    result = analyze(table, k=2)
    assert_scores(query(result, table[:3]), result, table[:3])


@pytest.mark.parametrize("options", [{"lags": 2}, {"transform": "diff"}, {"transform": "return", "id": "shop"}])
def test_sql_looks_back_in_time(query, options):
    shops = 2 if "id" in options else 1
    table = np.exp(factor_table(60, 4, 1).apply(lambda own: own / own.std()).cumsum() / 9)
    table["day"] = pd.date_range("2026-01-01", periods=60 // shops).repeat(shops)
    table = table.assign(shop=["a", "b"] * 30) if shops > 1 else table
    result = analyze(table, time="day", k=2, **options)
    found = query(result, table[::-1]).sort_values(["day", "shop"][:shops])
    assert_scores(found, result, table, null=range(options.get("lags", shops)))
    for spelling in ("%d/%m/%Y", "%Y-%m-%-d", "%Y-%m-%-d %H:%M", "%Y-%m-%d %H:%M+01:00"):
        assert query(result, table.assign(day=table.day.dt.strftime(spelling))).PC1.isna().all()
    numbered = query(result, table.assign(day=table.day.dt.day_of_year.astype(str))[::-1]).astype({"day": int})
    assert_scores(numbered.sort_values(["day", "shop"][:shops]), result, table, null=range(options.get("lags", shops)))
    assert query(result, pd.concat([table, table])).PC1.isna().all()


def test_postgresql_reads_a_vector_from_an_array(postgres, tmp_path):
    vectors = list(factor_table(40, 30, 2).to_numpy(np.float32))
    result = analyze(table := pd.DataFrame({"embedding": vectors}), k=2, whiten=True)
    assert "PostgreSQL alone" in " ".join(result.export(tmp_path / "scores.sql"))
    postgres.put("input", pd.DataFrame({"embedding": [*vectors, np.ones(31, np.float32)]}))
    found = postgres.frame((tmp_path / "scores.sql").read_text())
    assert_scores(found[:40], result, table)
    assert found[40:].isna().all(axis=None)


def test_sql_covers_what_is_learned_from_a_target(query):
    rng, table = np.random.default_rng(0), factor_table(600, 4, 2)
    town, empty = rng.integers(0, 120, 600), rng.random(600) < 0.3
    table = table.assign(town=[f"town {each}" for each in town], y=town / 30 + 3 * empty + rng.normal(size=600) / 3)
    table["x1"] = table.x1.mask(empty)
    result = analyze(table, target="y", k=3)
    columns = result._model[0].columns
    assert columns.telling_gaps and columns.categories[0].predicts
    unscored = empty | table.town.isin(columns.categories[0].rare)
    assert_scores(query(result, table), result, table, null=np.flatnonzero(unscored))


@pytest.mark.parametrize(
    "options", [{}, {"standardize": False}, {"whiten": True}, {"rotate": "varimax"}, {"method": "loadings"}], ids=str
)
def test_arrays_give_the_scores(options, tmp_path):
    table = factor_table(80, 6, 2).assign(constant=5)
    result = analyze(table, k=2, **options)
    result.export(tmp_path / "new folder" / "model.npz")
    with np.load(tmp_path / "new folder" / "model.npz") as model:
        assert sorted(model) == ["columns", "components", "mean", "scale"]
        scores = (table[model["columns"]].to_numpy() - model["mean"]) / model["scale"] @ model["components"].T
    np.testing.assert_allclose(scores, result.scores[result._model[0].output.names], rtol=0, atol=1e-9)


def test_arrays_that_would_not_give_the_scores_are_refused_or_warned_of(tmp_path):
    table = factor_table(80, 4, 2).abs().assign(day=np.arange(80.0))
    for options in ({"transform": "log"}, {"transform": "diff"}, {"lags": 1}):
        with pytest.raises(ValueError, match=r"'x0'.*Export it to an \.sql file"):
            analyze(table, time="day", **options).export(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="encodes the levels of"):
        analyze(awkward_table(), **AWKWARD).export(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())
    with pytest.warns(UserWarning, match="-999 in 'x1'"):
        analyze(table.assign(x1=table.x1.mask(table.day < 5, -999))).export(tmp_path / "model.npz")


def test_the_command_exports_a_result_or_a_data_set(command, tmp_path):
    drop(factor_table(60, 4, 2), tmp_path / "inbox" / "monday.csv")
    command("add", "shop", tmp_path / "inbox")
    assert "no reference yet" in command("export", "shop", "--to", "named.sql").stderr
    night = command.json("nightly", "shop")[0]["result"]
    assert "NULL" in command("export", "shop", "--to", tmp_path / "named.sql").stdout
    command("export", night, "--to", tmp_path / "night.sql")
    load(night).export(tmp_path / "loaded.sql")
    assert len({path.read_text() for path in tmp_path.glob("*.sql")}) == 1
    assert "model.npz" in command("export", night, "--to", "model.csv").stderr
    assert "holds no model" in command("export", "shoq", "--to", tmp_path / "other.sql").stderr
