"""Everything that knows MLflow. Runs are addressed by id through a client, never through MLflow's global state."""

import os

from eigenline.runtime.environment import PRIVATE

# MLflow reads these on import. Its own retries would wait two minutes for a server that is down, and
# a quarter of an hour for one that hangs.
_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
for _name, _value in (PRIVATE | _SETTINGS).items():
    os.environ.setdefault(_name, _value)
