"""What the commands need of Prefect outside a flow run: its imports, done while waiting, and its secrets."""

import os
from contextlib import suppress
from importlib import import_module

from eigenline.runtime import home, startup


def get_ready() -> None:
    """Import the flows and Prefect's engine, bundle the chart script, and open MLflow's local store."""
    for name in ("eigenline.flows", "prefect.flow_engine", "prefect.task_engine"):
        import_module(name)
    with suppress(Exception):  # the run meets it again, and reports it
        import_module("eigenline.report.pages.run").chart_script(home.folder("cache"))
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            import_module("eigenline.tracking.database").open_store()


def read_secret(name: str) -> str:
    """Return the value of a Prefect secret block. Prefect's API runs only for as long as this takes."""
    with startup.prefect_api():
        from eigenline.tasks import databases

        return databases.read_secret(name)
