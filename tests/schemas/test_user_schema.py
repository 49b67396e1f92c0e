"""A team's own pandera schema, as an object and as a file."""

import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pandera.pandas as pa
import pytest
from pandas.testing import assert_frame_equal

from eigenline import Watch, analyze, load
from eigenline.datasets.references.promotion import promote
from eigenline.errors import SetupError
from eigenline.schemas.user_schema import UserSchema
from eigenline.sources.files import delimited, typed
from tests.datasets.feeds import Feed
from tests.support import drop, factor_table


class Orders(pa.DataFrameModel):
    store: str = pa.Field(unique=True, str_matches=r"^s\d+$")
    region: pd.CategoricalDtype = pa.Field(isin=[1, 2, 3])
    day: pd.Timestamp = pa.Field(ge=pd.Timestamp("2026-01-01"))
    items: int = pa.Field(ge=0)
    x0: float = pa.Field(in_range={"min_value": -50, "max_value": 50})
    x1: float = pa.Field(nullable=True)


class WithCode(Orders):
    @pa.check("x1", name="never_seven")
    def never_seven(cls, values):
        return values != 7

    @pa.check("x0", name="centred")
    def centred(cls, values):
        return abs(values.mean()) < 1

    @pa.dataframe_check
    def x2_is_small(cls, rows):
        return rows["x2"] < rows["items"] + 40


def orders(rows=90, seed=0):
    rng = np.random.default_rng(seed)
    return factor_table(rows, 3, seed=seed).assign(
        store=[f"s{number}" for number in range(rows)],
        region=rng.integers(1, 4, rows),
        day=pd.Timestamp("2026-03-01") + pd.Timedelta(days=seed),
        items=rng.integers(0, 50, rows),
    )


def spoiled(table, row, column, value):
    table = table.copy()
    if isinstance(value, str | float) and table[column].dtype.kind in "iM":
        table[column] = table[column].astype(object)
    table.loc[row, column] = value
    return table


def refusal(table, schema):
    with pytest.raises(ValueError, match=r"Orders|WithCode|the schema|json|yaml") as refused:
        analyze(table, schema=schema)
    return str(refused.value)


@pytest.fixture
def stored(tmp_path):
    return drop(UserSchema.of(Orders).to_json(), tmp_path / "orders.json")


def test_its_types_count_as_declared(save, stored):
    assert "region" in analyze(orders()).summary["features"]
    expected = analyze(orders(), category="region", categories="all")
    for table, schema in [
        (orders(), Orders),
        (save(orders()), stored),
        (save(orders(), "t.parquet"), Orders.to_schema()),
    ]:
        assert_frame_equal(analyze(table, schema=schema, categories="all").loadings, expected.loadings)


@pytest.mark.parametrize(
    ("column", "value", "check"),
    [
        ("x0", 51.0, "in_range(-50, 50)"),
        ("x0", np.nan, "that it has a value"),
        ("items", -1, "greater_than_or_equal_to(0)"),
        ("items", 2.5, "that it is a whole number"),
        ("store", "shop", "str_matches('^s\\d+$')"),
        ("store", "s2", "that it is unique"),
        ("region", 9, "isin([1, 2, 3])"),
        ("day", pd.Timestamp("2025-01-01"), "greater_than_or_equal_to(2026-01-01 00:00:00)"),
        ("day", "soon", "that it is a date"),
    ],
)
def test_a_bad_cell_is_named_with_its_check_in_any_block(save, stored, monkeypatch, column, value, check):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(typed, "BLOCK_CELLS", 200)
    table = spoiled(orders(), 70, column, value)
    for given, schema, place in [(table, Orders, "row 71"), (save(table), stored, "line 72")]:
        (line, _) = refusal(given, schema).splitlines()
        assert f"{place}, column '{column}'" in line
        assert line.endswith(f"fails the check {check}.")


def test_checks_that_are_code_see_the_whole_table(monkeypatch):
    monkeypatch.setattr(typed, "BLOCK_CELLS", 200)
    ordered = orders().sort_values("x0", ignore_index=True)  # no block of it is centred
    assert any("not saved with the model" in note for note in analyze(ordered, schema=WithCode).summary["notes"])
    bad = spoiled(spoiled(ordered, 4, "x1", 7.0), 80, "x2", 99.0).assign(x0=ordered["x0"] + 5)
    assert sorted(refusal(bad, WithCode).splitlines()[:-1]) == [
        "The table, column 'x0' fails the check centred.",
        "The table, row 5, column 'x1': '7.0' fails the check never_seven.",
        "The table, row 81 fails the check x2_is_small.",
    ]


def test_demands_on_the_set_of_columns():
    table, numbers = orders(), {r"x\d": pa.Column(float, pa.Check.lt(50), regex=True)}
    assert "is missing 'items', which Orders requires" in refusal(table.drop(columns="items"), Orders)
    assert "'items', which the schema does not allow" in refusal(table, pa.DataFrameSchema(numbers, strict=True))
    assert "row 2, column 'x2'" in refusal(spoiled(table, 1, "x2", 60.0), pa.DataFrameSchema(numbers))
    assert analyze(table, schema=pa.DataFrameSchema(numbers, strict="filter")).summary["features"] == ["x0", "x1", "x2"]
    pairs = pa.DataFrameSchema({"region": pa.Column(int), "items": pa.Column(int)}, unique=["region", "items"])
    assert "fails the check that region and items are unique together" in refusal(table, pairs)


def test_an_index_ordered_levels_flags_and_days(save):
    sizes = pd.CategoricalDtype(["S", "M", "L"], ordered=True)
    table = orders().assign(size=["M", "S", "L"] * 30, open=[True, False] * 45).set_index("store")
    columns = {
        "size": pa.Column(sizes),
        "open": pa.Column(bool),
        "day": pa.Column(pa.Date, pa.Check.ge(datetime.date(2026, 1, 1))),
    }
    schema = pa.DataFrameSchema(columns, index=pa.Index(str, name="store", unique=True))
    expected = analyze(table.astype({"size": sizes}))
    assert_frame_equal(analyze(save(table.reset_index()), schema=schema).loadings, expected.loadings)
    assert "row 9, column 'store'" in refusal(table.rename(index={"s8": "s1"}), schema)
    assert "row 1, column 'size': 'XL'" in refusal(spoiled(table, "s0", "size", "XL"), schema)


def test_it_is_stored_with_the_model_and_new_rows_need_no_target(tmp_path):
    result = analyze(orders(), schema=WithCode, target="items", out=tmp_path / "result")
    new = orders(seed=1).drop(columns="items")
    saved = load(tmp_path / "result")
    assert len(saved.apply(new).scores) == 90
    with pytest.raises(ValueError, match=r"row 3, column 'x0': '60.0' fails the check in_range"):
        saved.apply(spoiled(new, 2, "x0", 60.0))
    with pytest.raises(ValueError, match="never_seven"):
        pickle.loads(pickle.dumps(result)).apply(spoiled(orders(), 2, "x1", 7.0))


def test_pandera_reads_what_is_stored_and_we_read_what_pandera_writes(stored, tmp_path):
    pytest.importorskip("pandera.io.pandas_io", exc_type=ImportError)
    theirs = pa.DataFrameSchema.from_json(stored)
    assert theirs.columns["x0"].checks[0].statistics["max_value"] == 50
    for path in (drop(Orders.to_yaml(), tmp_path / "a.yaml"), drop(Orders.to_schema().to_json(), tmp_path / "a.json")):
        assert analyze(orders(), schema=path).summary["rows"] == 90
        assert "row 3, column 'day'" in refusal(spoiled(orders(), 2, "day", pd.Timestamp("2020-01-01")), path)


@pytest.mark.parametrize(
    "checks",
    [{"less_than": 1}, {"less_than": {"max_value": 1}}, [{"value": 1, "options": {"check_name": "less_than"}}]],
)
def test_each_form_of_older_versions(tmp_path, checks):
    text = json.dumps({"columns": {"x0": {"dtype": "float64", "title": None, "checks": checks}}, "index": None})
    assert "fails the check less_than(1)" in refusal(orders(), drop(text, tmp_path / "old.json"))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "import os\nos.abort()",
        "columns: !!python/name:os.abort",
        "columns: {x0: {mro: 1}}",
        "columns: {x0: {dtype: lots}}",
    ],
)
def test_a_file_that_is_no_schema_is_refused_and_never_run(tmp_path, text):
    with pytest.raises(SetupError, match="is no pandera schema"):
        analyze(orders(), schema=drop(text, tmp_path / "schema.py"))


def test_what_is_no_schema_or_would_change_values_is_refused():
    parsing = pa.DataFrameSchema({"x0": pa.Column(float, parsers=pa.Parser(np.abs))})
    for schema, said in [(3, "give a YAML or JSON file"), (parsing, "has parsers"), ("absent.yaml", "cannot be read")]:
        with pytest.raises(ValueError, match=said):
            analyze(orders(), schema=schema)


def test_a_bad_night_is_rejected_and_runs_once_the_schema_allows_it(stored, tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENLINE_HOME", str(tmp_path / "home"))
    bad = spoiled(orders(seed=1), 41, "items", -3)
    drop(orders(), tmp_path / "inbox" / "2026-03-01.csv")
    drop(bad, tmp_path / "inbox" / "2026-03-02.csv")
    feed = Feed(tmp_path / "inbox", schema=str(stored))
    first, second = feed.nightly()
    assert (first["status"], second["status"], feed.nightly()) == ("ok", "rejected", [])
    assert (
        "2026-03-02.csv, line 43, column 'items': '-3' fails the check greater_than_or_equal_to(0)." in second["reason"]
    )
    stored.write_text(UserSchema.of(Orders.to_schema().update_column("items", checks=[])).to_json())
    assert [night["rows"] for night in feed.nightly()] == [90]
    promote(feed.store, feed.store.ledger(), [1], feed.store.read().settings())
    assert (feed.store.reference_folder(2) / "schema.json").exists()

    (watch := Watch(schema=Orders)).observe(orders())
    with pytest.raises(ValueError, match="row 42, column 'items'"):
        watch.judge(bad)


def test_new_rows_need_no_column_that_only_a_check_across_columns_reads():
    table = factor_table(80, 4).assign(note=[f"n{number}" for number in range(80)])
    schema = pa.DataFrameSchema(checks=pa.Check(lambda rows: rows.x3 < 1000), unique=["note", "x0"])
    assert len(analyze(table, schema=schema, target="x3").apply(table[["x0", "x1", "x2"]]).scores) == 80
