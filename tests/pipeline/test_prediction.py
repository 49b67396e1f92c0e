import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from eigenline import AutoPCA
from eigenline.core import sampling
from eigenline.errors import InputError
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.predict.prediction import Question, cross_validate, make_folds
from eigenline.schemas.settings import Settings
from tests.support import factor_table, output, read, run


@pytest.fixture
def study(save):
    def study(table, **options):
        analysis = Analysis([str(save(table))], settings := Settings(**options), key="")
        problem = make_folds(analysis.checked.stats, analysis.preparation, Question.of(settings))
        return problem, cross_validate(problem, len(analysis.features.names), {})

    return study


def test_the_trap_table_keeps_the_component_that_predicts(reference):
    summary = run(reference / "variance_trap.csv", target="label")
    cv = summary["cv"]
    assert (summary["k"], summary["k_rule"], summary["k_by_rule"]["auto"]) == (2, "target", 2)
    assert cv["nested_accuracy"] >= 0.94
    assert cv["alone_accuracy"][:2] == pytest.approx([0.486, 0.952], abs=0.03)
    assert cv["by_rule"]["cumulative"]["accuracy"] < 0.55
    assert "The 80% rule would keep 1 component and lose much" in " ".join(summary["headline"]["target"])


def test_the_nested_score_is_that_of_choosing_inside_each_fold(study):
    table = factor_table(150, 8, factors=4)
    table["y"] = table["x0"] - table["x1"] + np.random.default_rng(1).normal(size=150)
    problem, cv = study(table, target="y")
    values, target, folds = problem.cv_data.values, problem.cv_data.target.values, problem.cv_data.plan.cell_of_row
    scores = []
    for fold in range(5):
        train = folds != fold
        k = AutoPCA(cv=PredefinedSplit(folds[train])).fit(values[train], target[train]).n_components_
        model = make_pipeline(StandardScaler(), PCA(k), LinearRegression()).fit(values[train], target[train])
        scores.append(-np.sqrt(np.mean((model.predict(values[~train]) - target[~train]) ** 2)))
    assert cv["nested_score"] == pytest.approx(np.mean(scores), abs=1e-9)
    plain = cross_val_score(LinearRegression(), values, target, cv=PredefinedSplit(folds), scoring=cv["metric"])
    assert cv["all_columns_score"] == pytest.approx(plain.mean(), abs=1e-9)


def test_random_labels_score_chance(study):
    found = [
        study(
            factor_table(120, 15, seed=seed).assign(y=np.random.default_rng(99 + seed).permutation(["a", "b"] * 60)),
            target="y",
        )[1]
        for seed in range(20)
    ]
    assert np.mean([cv["nested_accuracy"] for cv in found]) == pytest.approx(0.5, abs=0.03)
    assert sum(cv["predictable"] for cv in found) <= 1


def test_repeated_lots_are_grouped_when_they_are_named_or_known(study):
    def accuracy(seed, column, **options):
        rng, lots = np.random.default_rng(seed), np.repeat(np.arange(40), 5)
        table = pd.DataFrame(rng.normal(size=(40, 45))[lots] + 0.01 * rng.normal(size=(200, 45))).add_prefix("x")
        table = table.assign(y=rng.permutation(["a", "b"] * 20)[lots], **{column: [f"lot {lot}" for lot in lots]})
        return study(table, target="y", **options)[1]["nested_accuracy"]

    assert accuracy(0, "remark") > 0.8, "shuffled folds leak"
    grouped = [accuracy(seed, "remark", group="remark") for seed in range(10)]
    assert np.mean(grouped) == pytest.approx(0.5, abs=0.06)
    assert [accuracy(0, "lot"), accuracy(0, "patient_id"), accuracy(0, "remark", id="remark")] == [grouped[0]] * 3


def test_an_id_that_would_spoil_the_folds_gives_no_groups(save):
    table, number = factor_table(240), np.arange(240)
    spoilers = [
        {"y": [f"kind {n % 12}" for n in number], "kind_id": number % 12},
        {"y": table["x0"] * 2, "promo_id": np.where(number < 200, 0, number // 2)},
        {"y": table["x0"].where(number < 20), "store_id": number // 20},
    ]
    for columns in spoilers:
        assert "group" not in read(save(table.assign(**columns)), target="y").columns.side


def test_folds_in_time_never_train_on_the_future(study):
    days = np.random.default_rng(0).permutation(np.repeat(pd.date_range("2026-01-01", periods=40), 3))
    table = factor_table(120).assign(day=days, y=lambda table: table["x0"])
    plan, times = study(table, target="y", time="day")[0].cv_data.plan, np.sort(days)
    splits = [*plan.splits, *(split for inner in plan.inner for split in inner)]
    assert len(plan.splits) == 5
    assert all(times[plan.rows(split.train)].max() < times[plan.rows(split.test)].min() for split in splits)


def test_k_is_capped_by_the_smallest_training_fold(save):
    summary = run(save(factor_table(10, 12).assign(y=np.arange(10) * 1.5)), target="y")
    assert len(summary["cv"]["curve"]) == 7
    assert np.isfinite(summary["cv"]["curve"]).all()
    assert summary["k_by_rule"]["minka"] is None
    assert "more rows than columns" in summary["rule_reasons"]["minka"]


def test_rows_without_a_target_are_scored_and_an_unpredictable_one_is_said_to_be(save):
    labels = np.random.default_rng(7).choice(["left", "right", None], 200)
    summary = run(save(factor_table().assign(y=labels)), target="y")
    assert summary["cv"]["rows"] == pd.notna(labels).sum()
    assert len(output(summary, "scores.parquet")) == 200
    assert "cannot be predicted" in " ".join(summary["headline"]["target"])


@pytest.mark.parametrize(
    ("options", "task", "model"),
    [
        ({}, "classification", "logistic regression"),
        ({"task": "regression"}, "regression", "linear regression"),
        ({"model": "lda"}, "classification", "linear discriminant analysis"),
        (
            {"model": "KNeighborsClassifier", "scoring": "f1_macro", "max_components": 2},
            "classification",
            "KNeighborsClassifier",
        ),
    ],
)
def test_the_task_and_the_model_can_be_chosen(study, options, task, model):
    cv = study(factor_table().assign(y=lambda table: np.digitize(table["x1"], [-0.5, 0.5])), target="y", **options)[1]
    assert (cv["task"], cv["model"], cv["predictable"]) == (task, model, True)


def test_a_model_cannot_be_any_import(study):
    with pytest.raises(InputError, match="no scikit-learn regressor"):
        study(factor_table().assign(y=lambda table: table["x1"]), target="y", model="json.JSONDecoder")


def test_linear_curves_use_every_row_even_past_the_sample(study, monkeypatch):
    monkeypatch.setattr(sampling, "_ROWS_WITH_TARGET", 2000)
    table = factor_table(9000).assign(y=lambda table: table["x0"] + np.random.default_rng(1).normal(size=9000))
    cv = study(table, target="y")[1]
    assert (cv["rows"], cv["sampled"]) == (9000, False)
    assert cv["all_columns_score"] == pytest.approx(-1, abs=0.03)
    cv = study(table.assign(y=table["y"] > 0), target="y")[1]
    assert (cv["rows"], cv["sampled"]) == (2000, True)


@pytest.mark.parametrize("labels", [["pass", "fail"] * 20, np.linspace(0, 1, 40)])
def test_a_few_labels_at_the_end_of_a_long_table_are_all_used(study, labels):
    cv = study(factor_table(150_000, 3).assign(y=[*[None] * 149_960, *labels]), target="y")[1]
    assert (cv["rows"], cv["sampled"]) == (40, False)
    assert cv["task"] == ("classification" if isinstance(labels, list) else "regression")
