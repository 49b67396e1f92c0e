import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from eigenline import AutoPCA
from tests.support import clean_environment, expected, factor_table


def grid_search(values, target, model, most, **options):
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), PCA(svd_solver="full"), model)
    search = GridSearchCV(pipeline, {"pca__n_components": range(1, most + 1)}, refit=False, **options)
    return search.fit(values, target).cv_results_["mean_test_score"]


def test_scikit_learns_estimator_checks_pass():
    """In a process of its own, because the array API check skips unless SciPy is imported with it switched on."""
    script = (
        "from eigenline import AutoPCA; from sklearn.utils.estimator_checks import check_estimator\n"
        "for model in AutoPCA(), AutoPCA(2, whiten=True):\n"
        "    assert {check['status'] for check in check_estimator(model)} == {'passed'}"
    )
    subprocess.run([sys.executable, "-c", script], env=clean_environment(SCIPY_ARRAY_API=1), check=True)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_set_output_transform_pandas",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_scikit_learns_dataframe_checks_pass(check):
    getattr(estimator_checks, check)("AutoPCA", AutoPCA(2))


def test_importing_the_library_loads_no_orchestrator():
    script = "import sys; from eigenline import AutoPCA; assert not {'prefect', 'mlflow', 'dask'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "cv", [5, KFold(4, shuffle=True, random_state=0), ShuffleSplit(4, random_state=0), TimeSeriesSplit(3)]
)
@pytest.mark.parametrize("shape", [(200, 8), (60, 90)])
def test_linear_curves_equal_grid_search(cv, shape):
    values, rng = factor_table(*shape).to_numpy(copy=True), np.random.default_rng(0)
    target = values @ rng.normal(size=shape[1]) + rng.normal(size=shape[0])
    values[rng.random(shape) < 0.05] = np.nan
    for scoring in ("neg_root_mean_squared_error", "r2"):
        ours = AutoPCA(cv=cv, scoring=scoring, max_components=8, fill="mean").fit(values, target).cv_scores_
        np.testing.assert_allclose(
            ours, grid_search(values, target, LinearRegression(), 8, cv=cv, scoring=scoring), atol=1e-8
        )


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss"])
@pytest.mark.parametrize(
    ("ours", "peer"), [(None, LogisticRegression(tol=1e-8, max_iter=999)), ("lda", LinearDiscriminantAnalysis())]
)
def test_classifier_curves_equal_grid_search(load, scoring, ours, peer):
    values, target = load(return_X_y=True)
    curve = AutoPCA(cv=5, scoring=scoring, max_components=8, estimator=ours).fit(values, target).cv_scores_
    np.testing.assert_allclose(
        curve, grid_search(values, target, peer, 8, scoring=scoring), atol=0.005 if ours is None else 1e-8
    )


def test_any_estimator_and_scorer_take_the_general_path():
    values, target = datasets.load_diabetes(return_X_y=True)
    curve = (
        AutoPCA(cv=5, estimator=Ridge(1e-9), scoring="neg_mean_absolute_error", max_components=5)
        .fit(values, target)
        .cv_scores_
    )
    np.testing.assert_allclose(
        curve, grid_search(values, target, Ridge(1e-9), 5, scoring="neg_mean_absolute_error"), atol=1e-8
    )


@pytest.mark.parametrize("name", ["digits", "breast_cancer"])
def test_leak_free_accuracies_reproduce(name, reference):
    wanted = expected("classification_cv")["datasets"][name]
    values, target = getattr(datasets, f"load_{name}")(return_X_y=True)
    curve = AutoPCA(scoring="accuracy", cv=PredefinedSplit(wanted["fold_of_row"])).fit(values, target).cv_scores_
    found = [curve[min(row["k"], len(curve)) - 1] for row in wanted["by_k"]]
    np.testing.assert_allclose(found, [row["accuracy_leak_free"] for row in wanted["by_k"]], atol=0.003)


@pytest.mark.parametrize("scheme", ["consecutive_10", "interleaved_10", "leave_one_out"])
@pytest.mark.parametrize("standardize", [True, False])
def test_principal_component_regression_matches_r(scheme, standardize, reference):
    folds, table = expected("gasoline_cv")["folds"][scheme], pd.read_csv(reference / "gasoline.csv")
    model = AutoPCA("auto", standardize, PredefinedSplit(folds["fold_of_row"]), "neg_mean_squared_error", 15)
    errors = np.sqrt(-model.fit(table.filter(like="nm"), table["octane"]).cv_scores_)
    np.testing.assert_allclose(errors, folds[f"pcr_{'' if standardize else 'un'}standardized"]["rmsep"], atol=1e-8)


def test_whitening_and_the_way_back():
    table = factor_table() * 50 + 7
    model = AutoPCA(8, whiten=True).set_output(transform="pandas")
    scores = model.fit_transform(table)
    assert list(scores) == [f"PC{number}" for number in range(1, 9)]
    np.testing.assert_allclose(scores.cov(), np.eye(8), atol=1e-10)
    np.testing.assert_allclose(model.inverse_transform(scores), table, atol=1e-9)


def test_in_a_pipeline_it_keeps_the_component_that_predicts(reference):
    table = pd.read_csv(reference / "variance_trap.csv")
    label = table.pop("label")
    pipeline = make_pipeline(AutoPCA(), LogisticRegression()).fit(table[:800], label[:800])
    assert pipeline[0].n_components_ == 2
    assert pipeline.score(table[800:], label[800:]) > 0.93
