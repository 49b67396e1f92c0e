"""The held-out curve over every k, against GridSearchCV in the fastest of its thread settings."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.measuring import best_of, compare
from eigenline import AutoPCA
from tests.support import factor_table


def race(name, values, target, model, scoring, most):
    grid, seconds = {"pca__n_components": range(1, most + 1)}, {}
    for threads, jobs in ((1, -1), (1, 1), (None, 1)):
        search = GridSearchCV(
            make_pipeline(StandardScaler(), PCA(), model), grid, scoring=scoring, n_jobs=jobs, refit=False
        )
        with threadpool_limits(threads):
            seconds[f"GridSearchCV (threads={threads}, n_jobs={jobs})"] = best_of(
                lambda search=search: search.fit(values, target), 2 if jobs < 0 else 1
            )
    ours = AutoPCA(cv=5, scoring=scoring)
    fastest = min(seconds, key=seconds.get)
    compare(name, best_of(lambda: ours.fit(values, target), 5), fastest, seconds[fastest])
    print(
        "  largest difference between the curves: "
        f"{np.abs(ours.cv_scores_ - search.cv_results_['mean_test_score']).max():.1e}"
    )


def main():
    values, rng = factor_table(50_000, 60, 10, noise=1).to_numpy(), np.random.default_rng(1)
    values = np.ascontiguousarray(values)
    target = values @ rng.normal(size=60) / 10 + rng.normal(size=50_000)
    race("linear, 50,000 x 60", values, target, LinearRegression(), "neg_root_mean_squared_error", 60)
    race("logistic, 50,000 x 60", values, target > 0, LogisticRegression(max_iter=5000), "accuracy", 60)
    race("digits", *load_digits(return_X_y=True), LogisticRegression(max_iter=5000), "accuracy", 61)
