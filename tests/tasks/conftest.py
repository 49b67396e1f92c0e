import pytest

from tests.tracking.conftest import mlflow  # noqa: F401


@pytest.fixture
def mlflow_server(flows, mlflow, monkeypatch):  # noqa: F811
    """The stand-in, also as the server of MLflow's global state, which an earlier test may have set."""
    import mlflow as library

    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
    assert library.get_tracking_uri().startswith("http://127.0.0.1")
    return mlflow
