"""A result or its model in other hands: as a pickle, through MLflow, and in a folder that is passed on."""

import pickle

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

from eigenline import analyze
from eigenline.formats.model import read_model, write_model
from eigenline.pipeline.score.applying import transform
from eigenline.tracking import pyfunc
from tests.sources.test_kinds import in_form
from tests.support import factor_table

TABLE = factor_table(60, 4)


@pytest.mark.parametrize("form", ["frame", "csv", "sqlite"])
def test_a_result_is_pickled_whole(form, tmp_path):
    origin, where = in_form(TABLE, form, tmp_path)
    result = analyze(origin, target="x3", **where)
    stored = pickle.dumps(result)
    for file in tmp_path.iterdir():
        file.unlink()
    copy = pickle.loads(stored)
    pd.testing.assert_frame_equal(copy.scores, result.scores)
    assert copy.summary["answer"] == result.summary["answer"]
    pd.testing.assert_frame_equal(copy.table("row_quality"), result.table("row_quality"))
    again = pickle.loads(pickle.dumps(copy.apply(TABLE[:5])))
    np.testing.assert_allclose(again.scores.PC1, result.scores.PC1[:5])


LONG = TABLE.assign(shop=[f"s{number}" for number in range(60)]).melt("shop")
AS_FITTED = {
    "padded names": (TABLE.add_suffix(" "), {}),
    "integer names": (TABLE.set_axis(range(4), axis=1), {}),
    "an array": (TABLE.to_numpy(), {}),
    "long": (LONG, {"names_from": "variable", "values_from": "value"}),
    "transposed": (TABLE.T.add_prefix("sample ").reset_index(names="name"), {"transpose": True}),
}


@pytest.mark.parametrize("case", AS_FITTED)
def test_the_mlflow_model_takes_the_table_that_was_fitted(case, tmp_path):
    table, options = AS_FITTED[case]
    result = analyze(table, **options)
    write_model(result._model[0], tmp_path / "model")
    pyfunc.save(tmp_path / "model", tmp_path / "served")
    served = mlflow.pyfunc.load_model(str(tmp_path / "served")).predict(table)
    np.testing.assert_allclose(served.PC1, result.scores.PC1)


@pytest.mark.parametrize(
    ("learner", "holds_rows"),
    [("ExtraTreeClassifier", False), ("GaussianNB", False), ("KNeighborsClassifier", True), ("SVC", True)],
)
def test_a_model_holds_rows_and_targets_only_by_its_nature_and_then_says_so(learner, holds_rows, tmp_path):
    table = TABLE.assign(x3=np.where(TABLE.x3 > 0, "ill", "well"))
    result = analyze(table, target="x3", model=learner, k=2)
    write_model(result._model[0], tmp_path)
    with np.load(tmp_path / "model.npz") as arrays:
        assert any(own.shape[:1] == (len(table),) for own in arrays.values()) == holds_rows
    assert any("holds the scores and the x3 of 60 rows" in note for note in result.summary["notes"]) == holds_rows
    assert transform(read_model(tmp_path), table).prediction.tolist() == result.scores.prediction.tolist()


@pytest.mark.parametrize(("step", "first"), [("D", "2026-01-08"), ("h", "2026-01-01 07:00:00")])
def test_rows_with_no_id_are_named_by_their_date(step, first):
    table = TABLE.assign(Date=pd.date_range("2026-01-01", periods=60, freq=step))
    table.iloc[7, :4] = 4 * TABLE.iloc[analyze(TABLE).scores.PC1.argmax()]
    result = analyze(table, time="Date")
    assert result.ranking.loc[0, ["Date", "row"]].tolist() == [first, 8]
    assert result.summary["ranking"]["top"][0]["id"] == first
    assert "is highest" not in repr(result), "moments in time are no contestants"
