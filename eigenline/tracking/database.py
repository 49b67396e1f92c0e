"""The embedded MLflow store: SQLite, with its artifacts beside it."""

import logging
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from functools import cache
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from eigenline.errors import ServiceError
from eigenline.formats import durable
from eigenline.runtime import compat, environment, home


def artifact_root() -> str:
    """Return the URI of the folder that holds every run's files."""
    return home.folder("mlflow", "artifacts").as_uri()


def own_folder(location: str) -> Path | None:
    """Return the folder of an artifact URI if it is in the home, and None if it is in somebody else's store."""
    folder = _path_of(location).resolve()
    is_ours = location.startswith("file:") and home.home() / "mlflow" / "artifacts" in folder.parents
    return folder if is_ours else None


def embedded_uri() -> str:
    """Return the URI of the home's MLflow database.

    It is created on first use, and its paths follow a home that was moved.
    """
    return _prepared(home.folder("mlflow"))


def open_store() -> None:
    """Open the embedded store now. MLflow keeps it open for every later client."""
    embedded_uri()


@cache
def _prepared(folder: Path) -> str:
    """Return the URI of the database in this folder, after creating it or mending its paths if need be."""
    database, marker = folder / "mlflow.db", folder / "artifact-root"
    uri = f"sqlite:///{database}"
    with environment.creating(database), chdir(folder):  # some versions make a folder wherever they are opened
        try:
            _open(uri)
        except ImportError as error:
            raise ServiceError(
                f"MLflow {version('mlflow')} does not work with the libraries that are installed beside it ({error}). "
                "Upgrade MLflow, or install 'sqlalchemy<2.1'."
            ) from None
        except MlflowException as error:
            if "out-of-date database schema" not in str(error):
                raise
            _upgrade(database, uri)
        if not marker.exists():
            durable.write_whole(marker, artifact_root())
        elif marker.read_text() != artifact_root():
            _follow_move(database, marker)
    return uri


def _open(uri: str) -> None:
    """Open the store. Older versions of MLflow migrate it each time, aloud, and replace the process's log handlers."""
    handlers, level, disabled = logging.root.handlers[:], logging.root.level, logging.root.manager.disable
    logging.disable(logging.INFO)
    try:
        client = MlflowClient(uri, uri)
        if logging.root.handlers != handlers:
            client.search_registered_models(max_results=1)  # the registry would do the same on its first use
    finally:
        logging.disable(disabled)
        logging.root.handlers = handlers
        logging.root.setLevel(level)


def _upgrade(database: Path, uri: str) -> None:
    """Bring a database that another version of MLflow wrote up to date, and keep a copy from before."""
    with (
        closing(sqlite3.connect(database)) as old,
        closing(sqlite3.connect(database.with_stem("before-upgrade"))) as copy,
    ):
        old.backup(copy)
    if subprocess.run([sys.executable, "-P", "-m", "mlflow", "db", "upgrade", uri], capture_output=True).returncode:
        raise ServiceError(
            f"MLflow {version('mlflow')} cannot open or upgrade {database}. If a newer one wrote it, install that."
        )
    _open(uri)


def _follow_move(database: Path, marker: Path) -> None:
    """Make the paths that MLflow stored, under the URI in ``marker``, lead to the home's new place."""
    if compat.is_tested("mlflow"):
        compat.move_mlflow_paths(database, marker.read_text(), artifact_root())
        durable.write_whole(marker, artifact_root())
        return
    before, now = _path_of(marker.read_text()), _path_of(artifact_root())
    if before.resolve() != now:
        raise ServiceError(
            f"The home has moved, and MLflow looks for its files in {before}. Make that a symbolic link to {now}."
        )


def _path_of(uri: str) -> Path:
    return Path(unquote(urlsplit(uri).path))
