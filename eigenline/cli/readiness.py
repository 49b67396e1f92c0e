"""What every flow run needs, done while its process would otherwise wait."""

import os
from contextlib import suppress
from importlib import import_module

from eigenline.runtime import home


def get_ready() -> None:
    """Import the flows and Prefect's engine, bundle the chart script, and open MLflow's local store."""
    for name in ("eigenline.flows", "prefect.flow_engine", "prefect.task_engine"):
        import_module(name)
    with suppress(Exception):  # the run meets it again, and reports it
        import_module("eigenline.report.pages.run").chart_script(home.folder("cache"))
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            import_module("eigenline.tracking.database").open_store()
