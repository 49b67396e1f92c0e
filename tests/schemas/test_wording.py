"""A message names a setting as its reader would type it."""

import pickle

import pandas as pd
import pytest

from eigenline import analyze
from eigenline.errors import InputError, as_key, explain, option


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
