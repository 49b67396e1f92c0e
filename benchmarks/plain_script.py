"""The peer: what an analyst would write on stock Prefect, pandas, scikit-learn and MLflow.

Usage: python plain_script.py PATH FOLDER, or python plain_script.py URL FOLDER TABLE [ADBC]
"""

import os
import sys
from pathlib import Path

import mlflow
import pandas as pd
from prefect import flow, task
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


@task
def load(path):
    table = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path)
    return table.select_dtypes("number")


@task
def query(url, table, driver):
    if driver == "ADBC":
        from adbc_driver_postgresql.dbapi import connect

        with connect(url) as connection:
            return pd.read_sql(f"SELECT * FROM {table}", connection)
    return pd.read_sql(f"SELECT * FROM {table}", url)


@task
def fit(table):
    return make_pipeline(StandardScaler(), PCA(0.8)).fit(table)


@task
def score(model, table, folder):
    scores = pd.DataFrame(model.transform(table)).add_prefix("PC")
    scores["rank"] = scores["PC0"].rank(ascending=False)
    scores.to_parquet(folder / "scores.parquet")


@flow
def reduce_table(path, folder, name="", driver=""):
    os.chdir(folder := Path(folder))  # where MLflow puts the artifacts
    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
    with mlflow.start_run():
        table = query(path, name, driver) if name else load(path)
        model = fit(table)
        score(model, table, folder)
        mlflow.log_metric("k", model[-1].n_components_)
        for step, value in enumerate(model[-1].explained_variance_, 1):
            mlflow.log_metric("eigenvalue", value, step)
        mlflow.log_artifact(folder / "scores.parquet")


if __name__ == "__main__":
    reduce_table(*sys.argv[1:])
