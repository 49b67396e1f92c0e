"""MLflow's UI and API as one ASGI application on the embedded store, without its job runner and gateway."""

import os
import sys
from typing import Any

from eigenline.runtime import compat, home
from eigenline.tracking import database


def application() -> Any:
    """Return the server, which asks for no password. Only its caller can reach it."""
    store, artifacts = database.embedded_uri(), database.artifact_root()
    os.environ.update(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", MLFLOW_ENABLE_AI_GATEWAY="false")
    if compat.is_tested("mlflow"):
        return compat.mlflow_application(store, artifacts)
    from eigenline.runtime.proxy import Proxy

    # A socket in the private home, where a port would be open to every user. Its path has to be short.
    os.chdir(home.folder("mlflow"))
    options = ["--backend-store-uri", store, "--default-artifact-root", artifacts, "--no-serve-artifacts"]
    options += ["--workers", "1", "--uvicorn-opts", "--uds server.sock --log-level warning"]
    return Proxy([sys.executable, "-P", "-m", "mlflow", "server", *options], socket="server.sock")
