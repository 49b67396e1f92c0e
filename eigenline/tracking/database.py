"""The embedded MLflow store: SQLite, with its artifacts beside it."""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from mlflow import MlflowClient
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from eigenline.formats import durable
from eigenline.runtime import environment, home

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def artifact_root() -> str:
    """Return the URI of the folder that holds every run's files."""
    return home.folder("mlflow", "artifacts").as_uri()


def own_folder(location: str) -> Path | None:
    """Return the folder of an artifact URI if it is in the home, and None if it is in somebody else's store."""
    root = home.home() / "mlflow" / "artifacts"
    return root / unquote(location[len(root.as_uri()) + 1 :]) if location.startswith(f"{root.as_uri()}/") else None


def embedded_uri() -> str:
    """Return the URI of the home's MLflow database.

    It is created on first use, and its paths follow a home that was moved.
    """
    return _prepared(home.folder("mlflow"))


def open_store() -> None:
    """Open the embedded store ahead of need. MLflow keeps it open for every later client."""
    MlflowClient(embedded_uri())


@cache
def _prepared(folder: Path) -> str:
    database, marker = folder / "mlflow.db", folder / "artifact-root"
    uri = f"sqlite:///{database}"
    with environment.creating(database):
        if not database.exists():
            SqlAlchemyStore(uri, artifact_root())
        if not marker.exists() or marker.read_text() != artifact_root():
            if marker.exists():
                _follow_move(database, marker.read_text(), artifact_root())
            durable.write_whole(marker, artifact_root())
    return uri


def _follow_move(database: Path, old: str, new: str) -> None:
    """Rewrite the absolute paths that MLflow stores, which a moved home would leave pointing at nothing."""
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        for table, column in _PATH_COLUMNS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": old, "new": new},
            )
