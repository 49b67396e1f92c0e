"""The embedded MLflow store after a move of the home, or of MLflow's version."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from eigenline.errors import ServiceError
from eigenline.runtime.compat import PUBLIC_ONLY


@pytest.fixture
def moved(servers, tmp_path, monkeypatch):
    """A home whose store says that it was in the folder `before`."""
    shutil.copytree(servers / "mlflow", tmp_path / "now" / "mlflow")
    (tmp_path / "now" / "mlflow" / "artifact-root").write_text((tmp_path / "before" / "mlflow" / "artifacts").as_uri())
    monkeypatch.setenv("EIGENLINE_HOME", str(tmp_path / "now"))
    return tmp_path / "now"


def test_the_public_way_asks_for_a_link_at_the_old_place(moved, monkeypatch):
    from eigenline.tracking.database import embedded_uri

    monkeypatch.setenv(PUBLIC_ONLY, "1")
    with pytest.raises(ServiceError, match=r"before/mlflow/artifacts\. Make that a symbolic link"):
        embedded_uri()
    (moved.parent / "before").symlink_to(moved)
    assert embedded_uri().endswith("now/mlflow/mlflow.db")


def test_a_store_of_a_newer_mlflow_is_copied_and_refused(moved):
    from eigenline.tracking.database import embedded_uri

    with closing(sqlite3.connect(moved / "mlflow" / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(ServiceError, match="If a newer one wrote it"):
        embedded_uri()
    assert (moved / "mlflow" / "before-upgrade.db").exists()
