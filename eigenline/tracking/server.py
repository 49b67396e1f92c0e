"""MLflow's UI and API as one ASGI application on the embedded store, without its job runner and gateway."""

import os
from typing import Any

from eigenline.tracking import database


def application() -> Any:
    """Return MLflow's ASGI application, after pointing this process's environment at the embedded store."""
    from mlflow.server import constants

    uri = database.embedded_uri()
    os.environ.update(
        {
            constants.BACKEND_STORE_URI_ENV_VAR: uri,
            constants.REGISTRY_STORE_URI_ENV_VAR: uri,
            constants.ARTIFACT_ROOT_ENV_VAR: database.artifact_root(),
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_ENABLE_AI_GATEWAY": "false",
        }
    )
    from mlflow.server.fastapi_app import create_fastapi_app

    return create_fastapi_app()
