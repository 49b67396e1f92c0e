"""A team's own servers: the stock commands, on loopback."""

from contextlib import suppress
from types import SimpleNamespace

import httpx
import psutil
import pytest

from tests.support import BIN, free_port, server, wait_for

# The stock Prefect server fetches a list of worker types from the internet; a dead proxy on loopback keeps it at home.
OFFLINE = {"HTTPS_PROXY": "http://127.0.0.1:1", "NO_PROXY": "127.0.0.1", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def mlflow_server(command, folder, port):
    """Return a context in which this `mlflow` command serves a new store in the folder."""
    store = f"sqlite:///{folder}/team.db"
    return server(
        command, "server", "--port", port, "--workers", 1, "--backend-store-uri", store, cwd=folder, **OFFLINE
    )


def has_port(process, port):
    """Return whether this server listens on the port. While it starts, another program may take that."""
    assert process.poll() is None, f"the server for port {port} did not start"
    with suppress(psutil.NoSuchProcess):
        sockets = [own for each in (process, *process.children(recursive=True)) for own in each.net_connections()]
        return any(own.status == "LISTEN" and own.laddr.port == port for own in sockets)
    return False


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """Yield the ``environment`` that points at the servers, and a client of each one's REST API."""
    folder, prefect, mlflow = tmp_path_factory.mktemp("team"), free_port(), free_port()
    urls = {"PREFECT_API_URL": f"http://127.0.0.1:{prefect}/api", "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{mlflow}"}
    start = [BIN / "prefect", "server", "start", "--port", prefect, "--no-ui"]
    with (
        mlflow_server(BIN / "mlflow", folder, mlflow) as mlflow_process,
        server(*start, PREFECT_HOME=folder / "server", **urls, **OFFLINE) as prefect_server,
        httpx.Client(base_url=urls["PREFECT_API_URL"], timeout=120) as prefect_api,
        httpx.Client(base_url=f"{urls['MLFLOW_TRACKING_URI']}/api/2.0/mlflow", timeout=120) as mlflow_api,
    ):
        wait_for(lambda: has_port(prefect_server, prefect) and has_port(mlflow_process, mlflow), 400)
        environment = urls | OFFLINE | {"PREFECT_HOME": folder / "client"}
        yield SimpleNamespace(environment=environment, prefect=prefect_api, mlflow=mlflow_api)
