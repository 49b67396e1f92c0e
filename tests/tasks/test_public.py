"""The tasks that users put in their own flows."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import eigenline
from tests.support import factor_table


@pytest.fixture
def tasks(flows):
    """Ask for `flows` first: importing Prefect fixes its settings."""
    from eigenline import tasks

    return tasks


@pytest.fixture(scope="module")
def table():
    table = factor_table()
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.02).assign(store=[f"s{n}" for n in range(200)])


def travelled(value):
    return pickle.loads(pickle.dumps(value))


def assert_same(result, expected):
    for name in ("scores", "loadings", "spectrum", "ranking"):
        assert_frame_equal(getattr(result, name), getattr(expected, name))
    assert result.summary | {"finished": 0} == expected.summary | {"finished": 0}


@pytest.mark.parametrize("k", ["auto", 3, 0.9, "kaiser"])
def test_values_that_travel_between_processes_give_the_result_of_analyze(tasks, table, k):
    checked = travelled(tasks.validate.fn(table, id="store", rotate="varimax"))
    spectrum = travelled(tasks.decompose.fn(travelled(tasks.standardize.fn(checked))))
    model = travelled(tasks.choose_k.fn(spectrum, k=k))
    result = travelled(tasks.rank.fn(travelled(tasks.score.fn(model, checked))))
    expected = eigenline.analyze(table, id="store", rotate="varimax", k=k)
    assert_same(result, expected)
    assert (model.k, model.rows, list(spectrum.eigenvalues)) == (
        expected.summary["k"],
        200,
        expected.summary["eigenvalues"],
    )


def test_one_spectrum_serves_several_choices_at_once(tasks, table):
    spectrum = tasks.decompose.fn(tasks.standardize.fn(tasks.validate.fn(table, k=4)))
    with ThreadPoolExecutor() as pool:
        assert [model.k for model in pool.map(lambda k: tasks.choose_k.fn(spectrum, k), [1, None, 3])] == [1, 4, 3]


def test_other_rows_are_scored_as_apply_scores_them(tasks, table):
    old, new = table[:150], table[150:]
    model = tasks.choose_k.fn(tasks.decompose.fn(tasks.standardize.fn(tasks.validate.fn(old))))
    fitted = eigenline.analyze(old)
    for by, rows in [(model, tasks.validate.fn(new)), (model, new), (fitted, new)]:
        assert_same(tasks.rank.fn(tasks.score.fn(by, rows)), fitted.apply(new))
    assert_frame_equal(tasks.rank.fn(tasks.score.fn(model, new[:1])).scores, fitted.apply(new[:1]).scores)


def test_misuse_is_explained(tasks, table):
    with pytest.raises(ValueError, match="takes what `validate` returns, and was given a DataFrame"):
        tasks.standardize.fn(table)
    with pytest.raises(ValueError, match="write nothing"):
        tasks.validate.fn(table, out="result")


def test_in_a_users_flow_they_are_submitted_linked_and_raise_bad_input(tasks, table):
    from prefect import flow

    @flow
    def mine():
        checked = tasks.validate.submit(table)
        model = tasks.choose_k.submit(tasks.decompose.submit(tasks.standardize.submit(checked)))
        with pytest.raises(ValueError, match="only one row"):
            tasks.validate.submit(table[:1]).result()
        with pytest.raises(ValueError, match="only one row"):
            tasks.validate.with_options(name="mine")(table[:1])
        return tasks.rank(tasks.score.submit(model, checked))

    assert_same(mine(), eigenline.analyze(table))


def test_track_joins_the_active_run_and_changes_nothing_of_the_users(tasks, table, mlflow_server):
    import mlflow

    result = eigenline.analyze(table)
    with mlflow.start_run(experiment_id="1") as run:
        mlflow.log_params({"k": "my own"})
        assert tasks.track.fn(result) == run.info.run_id == mlflow.active_run().info.run_id
    logged = {kind: mlflow_server.logged(run.info.run_id, kind) for kind in ("params", "metrics")}
    assert (logged["params"]["k"], logged["params"]["fill"], logged["metrics"]["k"]) == ("my own", "model", 2)
    assert result.summary["result"] is None


def test_a_fault_of_mlflow_is_a_warning(tasks, table, mlflow_server, caplog):
    mlflow_server.failing = ""
    assert tasks.track.fn(eigenline.analyze(table)) is None
    assert "not all of it is logged" in caplog.text
