import pytest

from eigenline.runtime import environment
from tests.tracking.stand_in import running_stand_in

environment.use_own_defaults()


@pytest.fixture
def mlflow(monkeypatch):
    """A stand-in as the team's MLflow server. Ask for `flows` first, which clears the environment."""
    from eigenline.tracking.faults import try_again

    with running_stand_in() as (stand_in, url):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        try_again()
        yield stand_in
    try_again()
