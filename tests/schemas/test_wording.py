"""A message names a setting as its reader would type it."""

import ast
import pickle
import re
from pathlib import Path

import pandas as pd
import pytest

import eigenline
from eigenline import analyze
from eigenline.errors import InputError, as_key, explain, option
from eigenline.schemas.dataset import DataSet
from eigenline.schemas.settings import Applying, Comparing

SETTINGS = {*DataSet.model_fields, *Applying.model_fields, *Comparing.model_fields}
PACKAGE = Path(eigenline.__file__).parent


def test_the_command_python_and_a_data_set_each_have_their_own_words():
    error = InputError(f"Use {option('short_rows', 'drop')}, or raise {option('max_missing')}.")
    error = pickle.loads(pickle.dumps(error))  # as from a Dask worker
    assert explain(error) == "Use --short-rows drop, or raise --max-missing."
    assert str(error) == "Use short_rows='drop', or raise max_missing=."
    assert explain(error, as_key) == "Use “short_rows” = drop, or raise “max_missing”."


@pytest.mark.parametrize("name", ["--target", "/in/--time.csv", "a--k", option("k")])
def test_a_users_names_stay(name):
    with pytest.raises(InputError) as refusal:
        analyze(pd.DataFrame({"a": [1, 2, 4], "b": [3, 1, 2]}), id=name)
    assert f"has no column {name!r} (id=)" in str(refusal.value)
    assert f"has no column {name!r} (“id”)" in explain(refusal.value, as_key)


def test_an_error_names_settings_by_placeholders_alone():
    spelled_out, named = [], set()
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("cli/*.py")):
        named |= set(re.findall(r"\boption\([\"'](\w+)", source := path.read_text(encoding="utf-8")))
        for node in ast.walk(ast.parse(source)) if "--" in source else ():
            if isinstance(node, ast.Raise):
                found = re.findall(r"--([a-z-]+)", ast.unparse(node))
                spelled_out += [f"{path.name}: --{name}" for name in found if name.replace("-", "_") in SETTINGS]
    assert spelled_out == []
    assert len(named) > 30
    assert named <= SETTINGS


def test_settings_that_a_form_lets_through_are_refused_in_its_words(flows):
    state = flows.run("table.csv", {"lags": 2}, return_state=True)
    assert (state.name, state.message) == ("Rejected", "“Lags” needs “Time”, the column that orders the rows.")
