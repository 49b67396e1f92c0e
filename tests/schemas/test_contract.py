"""The contract that is stored is the one that pandera enforces, for us and for a user."""

import json

import numpy as np
import pandas as pd
import pandera.pandas as pa
import pytest

from eigenline import analyze, load
from tests.support import factor_table


@pytest.fixture(scope="module")
def table():
    return factor_table(60, 3).assign(kind=["a", "b", "c"] * 20, name=[f"n{n}" for n in range(60)])


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    analyze(table, categories="all", out=(path := tmp_path_factory.mktemp("contract") / "result"))
    return path


def test_a_user_loads_it_with_pandera(table, folder):
    schema = pa.DataFrameSchema.from_json(folder / "model" / "contract.json")
    schema.validate(table.drop(columns="name").assign(x0=1))
    for bad in (table.assign(x1=np.inf), table.drop(columns="kind")):
        with pytest.raises(pa.errors.SchemaError):
            schema.validate(bad)


def test_a_check_added_to_it_is_enforced(table, folder):
    path = folder / "model" / "contract.json"
    stored = json.loads(path.read_text())
    stored["columns"]["x0"]["less_than"] = 50
    stored["columns"]["kind"]["isin"] = ["a", "b", "c"]
    path.write_text(json.dumps(stored))
    assert len(load(folder).apply(table).scores) == 60
    bad = table.copy()
    bad.loc[4, "x0"], bad.loc[8, "kind"] = 77.0, "d"
    with pytest.raises(
        ValueError, match=r"(?s)row 5, column 'x0': '77.0' is not less_than\(50\).*row 9, column 'kind'"
    ):
        load(folder).apply(bad)


@pytest.mark.parametrize("rows", [3, 50, 150])
def test_a_batch_with_no_number_is_refused_at_any_size(rows):
    table = factor_table(60, 3).assign(time=pd.date_range("2026-01-01", periods=60))
    empty = pd.DataFrame(np.nan, range(rows), ["x0", "x1", "x2"]).assign(time=pd.date_range("2026-04-01", periods=rows))
    with pytest.raises(ValueError, match="not one number"):
        analyze(table, time="time", max_missing=1).apply(empty)
